use crate::*;

#[test]
fn the_pages_show_the_librarys_figures() {
    let input = pets();
    let serving = serve(word_count(&input), |config| config);
    input.flow_until(10);
    wait_for_cats(serving.addr, 20);
    eventually("the figures are in", || serving.running.client().metrics().spouts[0].records == 10);
    assert_eq!(get(serving.addr, "/readyz").ok(), "running");

    let page = get(serving.addr, "/metrics").body;
    let own = serving.running.client().metrics().to_prometheus();
    for sample in [
        r#"leister_spout_records_total{topology="wordcount",spout="lines"} 10"#,
        r#"leister_state_keys{topology="wordcount",state="counts"} 2"#,
        r#"leister_status{topology="wordcount",status="running"} 1"#,
    ] {
        assert!([&page, &own].iter().all(|text| text.lines().any(|line| line == sample)), "{sample}: {page}");
    }
    let chart = get(serving.addr, "/topology.mmd").body;
    assert!(chart.contains("persistent_aggregate: counts") && chart.matches("-.->").count() == 2, "{chart}");
}
