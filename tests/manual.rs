//! The manual's links, which must work both in the repository and in rustdoc.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::path::Path;

use regex_lite::Regex;

/// The text of each page, by its file's name.
fn pages() -> BTreeMap<String, String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let names = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let read = |name: String| (name.clone(), std::fs::read_to_string(folder.join(name)).unwrap());
    names.filter(|name| name.ends_with(".md")).map(read).collect()
}

fn has_heading(page: &str, anchor: &str) -> bool {
    let mut headings = page.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' '));
    headings.any(|(_, title)| {
        let title = title.to_lowercase().replace(' ', "-");
        title.chars().filter(|&c| c.is_alphanumeric() || c == '-' || c == '_').eq(anchor.chars())
    })
}

#[test]
fn every_page_is_the_module_that_links_to_it_expect() {
    let modules = include_str!("../src/manual.rs");
    for file in pages().keys() {
        let module = file.trim_end_matches(".md").replace('-', "_");
        assert!(modules.contains(&format!(" {module} \"{file}\"")), "src/manual.rs lacks {file}");
    }
}

/// Rustdoc has the pages alone, so a relative link may lead to no other file.
#[test]
fn every_relative_link_leads_to_a_page_and_its_heading() {
    let pages = pages();
    let link = Regex::new(r"[^!]\[[^\[\]]*\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let mut checked = 0;
    for (file, text) in &pages {
        for found in link.captures_iter(text) {
            let target = if found[1].is_empty() { Some(text) } else { pages.get(&found[1]) };
            let anchor = found.get(2).map(|anchor| anchor.as_str());
            let works = target.is_some_and(|page| anchor.is_none_or(|anchor| has_heading(page, anchor)));
            assert!(works, "{file} has a broken link: {}", &found[0]);
            checked += 1;
        }
    }
    assert!(checked > pages.len(), "only {checked} links were found");
}
