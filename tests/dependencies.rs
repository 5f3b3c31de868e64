//! Which crates of the workspace a connector, and the library by default, may depend on.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn cargo(args: &[&str]) -> String {
    let output = Command::new(env!("CARGO")).args(args).current_dir(ROOT).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The workspace's packages, as `cargo metadata` describes them.
fn packages() -> Vec<Value> {
    let metadata = cargo(&["metadata", "--no-deps", "--offline", "--format-version=1"]);
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    metadata["packages"].as_array().unwrap().clone()
}

/// The names of the dependencies of `package` that are crates of the workspace, and not among `allowed`.
/// A dev-dependency is allowed if it has no version, since publishing then leaves it out.
fn forbidden<'a>(package: &'a Value, allowed: &[&str]) -> Vec<&'a str> {
    let dependencies = package["dependencies"].as_array().unwrap().iter();
    dependencies
        .filter(|dependency| dependency["path"].is_string())
        .filter(|dependency| !(dependency["kind"] == "dev" && dependency["req"] == "*"))
        .map(|dependency| dependency["name"].as_str().unwrap())
        .filter(|name| !allowed.contains(name))
        .collect()
}

#[track_caller]
fn assert_depends_only_on(packages: &[Value], name: &str, allowed: &[&str]) {
    let package = packages.iter().find(|package| package["name"] == name);
    let package = package.unwrap_or_else(|| panic!("the workspace has no package {name}"));
    let forbidden = forbidden(package, allowed);
    assert!(forbidden.is_empty(), "{name} depends on {forbidden:?}, and may depend only on {allowed:?}");
}

#[test]
fn a_connector_depends_on_the_core_the_formats_and_the_lake_alone() {
    let packages = packages();
    assert_depends_only_on(&packages, "leister-core", &[]);
    assert_depends_only_on(&packages, "leister-formats", &["leister-core"]);
    assert_depends_only_on(&packages, "leister-lake", &["leister-core", "leister-formats"]);
    for folder in Path::new(ROOT).join("connectors").read_dir().unwrap() {
        let name = format!("leister-{}", folder.unwrap().file_name().display());
        let shared = ["leister-core", "leister-database", "leister-formats", "leister-lake"];
        assert_depends_only_on(&packages, &name, &shared);
    }
    assert_depends_only_on(&packages, "leister-database", &["leister-core", "leister-formats"]);
}

#[test]
fn the_default_features_bring_no_connector_but_files() {
    let tree = cargo(&["tree", "--locked", "--package=leister", "--edges=normal", "--prefix=none"]);
    let names = tree.lines().filter_map(|line| line.strip_prefix("leister-")?.split(' ').next());
    let connectors = names.filter(|name| Path::new(ROOT).join("connectors").join(name).exists());
    assert_eq!(BTreeSet::from_iter(connectors), BTreeSet::from(["files"]));
}

#[test]
fn the_engine_is_allowed_only_as_a_dev_dependency_without_a_version() {
    let with_engine = |kind: Option<&str>, version: &str| json!({ "dependencies": [{ "name": "leister", "path": ROOT, "kind": kind, "req": version }] });
    assert_eq!(forbidden(&with_engine(None, "*"), &[]), ["leister"]);
    assert_eq!(forbidden(&with_engine(Some("build"), "*"), &[]), ["leister"]);
    assert_eq!(forbidden(&with_engine(Some("dev"), "=0.1.0"), &[]), ["leister"]);
    assert!(forbidden(&with_engine(Some("dev"), "*"), &[]).is_empty());
}
