"""The metrics page, through Prometheus's own parser."""

from prometheus_client.parser import text_string_to_metric_families


def test_the_page_parses_and_tells_the_truth(server):
    families = {family.name: family for family in text_string_to_metric_families(server.get("/metrics"))}
    assert all(name.startswith("leister_") for name in families)
    assert {family.type for family in families.values()} == {"counter", "gauge", "histogram"}
    assert [sample.value for sample in families["leister_spout_records"].samples] == [2]
    assert [sample.value for sample in families["leister_state_keys"].samples] == [3]
    *buckets, _, count = (sample.value for sample in families["leister_query_duration_seconds"].samples)
    assert buckets == sorted(buckets) and buckets[-1] == count > 0
