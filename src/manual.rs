//! Compiles and runs the code in the README and the manual.

macro_rules! pages {
    ($($name:ident $path:literal $($feature:literal)*;)*) => {$(
        #[cfg(all($(feature = $feature),*))]
        #[doc = include_str!(concat!("../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme "README.md" "embedded" "files" "server";
    changing "docs/changing.md" "embedded";
    cluster "docs/cluster.md";
    command "docs/command.md" "embedded";
    configuration "docs/configuration.md" "embedded";
    drpc "docs/drpc.md" "embedded" "files" "server";
    embedded "docs/embedded.md" "embedded";
    embedding "docs/embedding.md";
    files "docs/files.md" "files";
    from_trident "docs/from-trident.md";
    kafka "docs/kafka.md" "kafka";
    operations "docs/operations.md" "embedded" "server";
    performance "docs/performance.md" "files";
    postgres "docs/postgres.md" "postgres";
    records "docs/records.md" "files";
    redis "docs/redis.md" "redis";
    sinks "docs/sinks.md" "embedded" "files";
    testing "docs/testing.md";
    time "docs/time.md";
    tutorial "docs/tutorial.md" "embedded" "files" "server";
    verbs "docs/verbs.md";
    views "docs/views.md" "views";
}
