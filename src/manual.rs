//! The manual: the pages of the `docs` folder. This module exists only in the documentation.
//!
//! Begin with the [tutorial].

/// Makes a module of each page. A page's code is tested if the features behind its name are enabled.
macro_rules! pages {
    ($($name:ident $file:literal $($feature:literal)*;)*) => {$(
        #[cfg(any(not(doctest), all($(feature = $feature),*)))]
        #[doc = include_str!(concat!("../docs/", $file))]
        #[doc = concat!("\n<script>\n", include_str!("manual.js"), "</script>")]
        pub mod $name {}
    )*};
}

pages! {
    architecture "architecture.md";
    backups "backups.md";
    cassandra "cassandra.md" "cassandra";
    changing "changing.md" "embedded";
    checkpoints "checkpoints.md" "checkpoints";
    cluster "cluster.md";
    command "command.md" "embedded";
    configuration "configuration.md" "embedded";
    connectors "connectors.md";
    drpc "drpc.md" "embedded" "files" "server";
    embedded "embedded.md" "embedded";
    embedding "embedding.md";
    files "files.md" "files";
    format "format.md";
    from_trident "from-trident.md";
    guarantees "guarantees.md";
    hdfs "hdfs.md" "embedded" "hdfs";
    import "import.md" "postgres";
    joins "joins.md";
    kafka "kafka.md" "kafka";
    lake "lake.md" "files";
    mongodb "mongodb.md" "mongodb";
    multilang "multilang.md";
    opensearch "opensearch.md" "embedded" "files" "opensearch";
    operations "operations.md" "embedded" "server";
    parquet_and_avro "parquet-and-avro.md" "avro" "kafka" "parquet";
    patterns "patterns.md";
    performance "performance.md" "files";
    postgres "postgres.md" "postgres";
    programs "programs.md" "cli";
    rabbitmq "rabbitmq.md" "embedded" "rabbitmq";
    recipes "recipes.md" "views";
    records "records.md" "files";
    redis "redis.md" "redis";
    replication "replication.md" "postgres";
    rows "rows.md";
    serving "serving.md" "server";
    sinks "sinks.md" "embedded" "files";
    syslog "syslog.md" "embedded" "syslog";
    testing "testing.md";
    time "time.md";
    tutorial "tutorial.md" "embedded" "files" "server";
    upgrading "upgrading.md";
    verbs "verbs.md";
    views "views.md" "views";
}

#[cfg(all(doctest, feature = "embedded", feature = "files", feature = "server"))]
#[doc = include_str!("../README.md")]
mod readme {}
