//! Prints the public items in rustdoc's JSON files, one to a line.

use std::collections::BTreeSet;

/// Users do not rely on these, and the compiler adds more of them from time to time.
const OTHER_AUTO_TRAITS: [&str; 5] =
    ["Freeze for", "Unpin for", "UnwindSafe for", "UnsafeUnpin for", "StructuralPartialEq for"];

fn main() -> Result<(), public_api::Error> {
    let mut lines = BTreeSet::new();
    for path in std::env::args().skip(1) {
        let api = public_api::Builder::from_rustdoc_json(path).omit_blanket_impls(true).build()?;
        lines.extend(api.items().map(|item| item.to_string()));
    }
    lines.retain(|line| !OTHER_AUTO_TRAITS.iter().any(|name| line.contains(name)));
    lines.iter().for_each(|line| println!("{line}"));
    Ok(())
}
