//! No circle of imports between the files of any crate in the workspace.
//!
//! A file imports another if it names an item that the other defines, however many re-exports lie between. A
//! re-export alone imports nothing. Test code and doc comments do not count, and nor do method calls.
#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use regex_lite::Regex;
use syn::visit::{self, Visit};
use syn::{Attribute, Item, Meta, UseTree, Visibility};

/// The most re-exports that a path is followed through, since globs may import each other.
const MAX_HOPS: usize = 8;

/// The segments of a path such as `super::log::Entries`.
type ItemPath = Vec<String>;

/// By file, the files that it imports.
type Imports = BTreeMap<PathBuf, BTreeSet<PathBuf>>;

#[derive(Default)]
struct Module {
    file: PathBuf,
    parent: Option<usize>,
    children: BTreeMap<String, usize>,
    items: BTreeSet<String>,
    /// The names that `use` brings in.
    aliases: BTreeMap<String, ItemPath>,
    globs: Vec<ItemPath>,
    /// Every path in its code and in its private `use` items.
    mentions: BTreeSet<ItemPath>,
}

/// The modules of one crate. The first is its root.
struct Crate(Vec<Module>);

impl Crate {
    fn read(root: &Path) -> Self {
        let mut modules = vec![Module { file: root.to_owned(), ..Module::default() }];
        let folder = root.parent().unwrap().to_owned();
        Collector { modules: &mut modules, current: 0, folder }.visit_file(&parse(root));
        Self(modules)
    }

    fn imports(&self) -> Imports {
        let mut imports = Imports::new();
        for (index, module) in self.0.iter().enumerate() {
            let definers = module.mentions.iter().filter_map(|path| self.definer(index, path, MAX_HOPS));
            let files = definers.map(|definer| self.0[definer].file.clone());
            imports.entry(module.file.clone()).or_default().extend(files.filter(|file| *file != module.file));
        }
        imports
    }

    /// The module that defines the item that `path` names in `scope`, if that is an item of this crate.
    fn definer(&self, scope: usize, path: &[String], hops: usize) -> Option<usize> {
        let (name, rest) = path.split_first()?;
        if !rest.is_empty()
            && let Some(inner) = self.module(scope, name, hops)
        {
            return self.definer(inner, rest, hops);
        }
        let module = &self.0[scope];
        if module.items.contains(name) {
            return Some(scope);
        }
        let hops = hops.checked_sub(1)?;
        match module.aliases.get(name) {
            Some(target) => self.definer(scope, target, hops),
            None => self.globbed(scope, hops).find_map(|source| self.definer(source, &path[..1], hops)),
        }
    }

    /// The module that `name` names in `scope`.
    fn module(&self, scope: usize, name: &str, hops: usize) -> Option<usize> {
        let module = &self.0[scope];
        match name {
            "crate" => Some(0),
            "self" => Some(scope),
            "super" => module.parent,
            _ if module.children.contains_key(name) => Some(module.children[name]),
            _ => {
                let hops = hops.checked_sub(1)?;
                self.module_at(scope, module.aliases.get(name)?, hops)
            }
        }
    }

    fn module_at(&self, scope: usize, path: &[String], hops: usize) -> Option<usize> {
        path.iter().try_fold(scope, |scope, name| self.module(scope, name, hops))
    }

    fn globbed(&self, scope: usize, hops: usize) -> impl Iterator<Item = usize> {
        self.0[scope].globs.iter().filter_map(move |path| self.module_at(scope, path, hops))
    }
}

/// Fills in one module, and adds its children.
struct Collector<'a> {
    modules: &'a mut Vec<Module>,
    current: usize,
    /// Where the files of its children are.
    folder: PathBuf,
}

impl Collector<'_> {
    fn module(&mut self) -> &mut Module {
        &mut self.modules[self.current]
    }

    fn add_child(&mut self, child: &syn::ItemMod) {
        let name = child.ident.to_string();
        let folder = self.folder.join(&name);
        let file = match child.content {
            Some(_) => self.module().file.clone(),
            None if folder.join("mod.rs").exists() => folder.join("mod.rs"),
            None => folder.with_extension("rs"),
        };
        let index = self.modules.len();
        self.module().children.insert(name, index);
        self.modules.push(Module { file: file.clone(), parent: Some(self.current), ..Module::default() });
        let mut collector = Collector { modules: self.modules, current: index, folder };
        match &child.content {
            Some((_, items)) => items.iter().for_each(|item| collector.visit_item(item)),
            None => collector.visit_file(&parse(&file)),
        }
    }

    fn add_use(&mut self, tree: &UseTree, mut path: ItemPath, is_reexport: bool) {
        let (name, alias) = match tree {
            UseTree::Path(prefix) => {
                path.push(prefix.ident.to_string());
                return self.add_use(&prefix.tree, path, is_reexport);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(tree, path.clone(), is_reexport));
            }
            UseTree::Glob(_) => return self.module().globs.push(path),
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        if !is_reexport {
            self.module().mentions.insert(path.clone());
        }
        self.module().aliases.insert(alias.unwrap_or_else(|| path.last().unwrap().clone()), path);
    }
}

impl Visit<'_> for Collector<'_> {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(item) => (&item.attrs, Some(&item.ident)),
            Item::Enum(item) => (&item.attrs, Some(&item.ident)),
            Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
            Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
            Item::Static(item) => (&item.attrs, Some(&item.ident)),
            Item::Struct(item) => (&item.attrs, Some(&item.ident)),
            Item::Trait(item) => (&item.attrs, Some(&item.ident)),
            Item::Type(item) => (&item.attrs, Some(&item.ident)),
            Item::Impl(item) => (&item.attrs, None),
            Item::Mod(item) => (&item.attrs, None),
            Item::Use(item) => (&item.attrs, None),
            _ => return,
        };
        if attributes.iter().any(is_for_tests) {
            return;
        }
        self.module().items.extend(name.map(ToString::to_string));
        match item {
            Item::Mod(child) => self.add_child(child),
            Item::Use(item) => {
                self.add_use(&item.tree, Vec::new(), !matches!(item.vis, Visibility::Inherited))
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if !function.attrs.iter().any(is_for_tests) {
            visit::visit_impl_item_fn(self, function);
        }
    }

    fn visit_attribute(&mut self, _: &Attribute) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.module()
            .mentions
            .insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// A macro's body need not be Rust, so its paths are found in its text, outside of strings.
    fn visit_macro(&mut self, call: &syn::Macro) {
        static STRING_OR_PATH: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#""(?s:[^"\\]|\\.)*"|(\w+(?:\s*::\s*\w+)+)"#).unwrap());
        let body = call.tokens.to_string();
        for path in STRING_OR_PATH.captures_iter(&body).filter_map(|found| found.get(1)) {
            self.module().mentions.insert(path.as_str().split("::").map(|name| name.trim().into()).collect());
        }
        self.visit_path(&call.path);
    }
}

/// Whether it is `#[cfg(test)]` or `#[cfg(all(test, ..))]`.
fn is_for_tests(attribute: &Attribute) -> bool {
    let Meta::List(list) = &attribute.meta else { return false };
    let condition = list.tokens.to_string().replace(' ', "");
    list.path.is_ident("cfg") && (condition == "test" || condition.starts_with("all(test,"))
}

fn parse(file: &Path) -> syn::File {
    let text = std::fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    syn::parse_file(&text).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}

fn reachable<'a>(imports: &'a Imports, start: &PathBuf) -> BTreeSet<&'a PathBuf> {
    let mut reached = BTreeSet::new();
    let mut next = Vec::from_iter(&imports[start]);
    while let Some(file) = next.pop() {
        if reached.insert(file) {
            next.extend(&imports[file]);
        }
    }
    reached
}

/// Each set of files that all lead to one another, as the sorted lines `a.rs -> b.rs`, relative to `base`.
fn circles(crate_root: &Path, base: &Path) -> BTreeSet<Vec<String>> {
    let imports = Crate::read(crate_root).imports();
    let reach: BTreeMap<_, _> = imports.keys().map(|file| (file, reachable(&imports, file))).collect();
    let name = |file: &Path| file.strip_prefix(base).unwrap().to_string_lossy().replace('\\', "/");
    let circle_of = |file: &PathBuf| {
        let members: BTreeSet<_> = reach[file].iter().filter(|other| reach[*other].contains(file)).collect();
        let edges = members.iter().flat_map(|&&from| imports[from].iter().map(move |to| (from, to)));
        let inside = edges.filter(|(_, to)| members.contains(to));
        inside.map(|(from, to)| format!("{} -> {}", name(from), name(to))).collect::<Vec<_>>()
    };
    imports.keys().map(circle_of).filter(|circle| !circle.is_empty()).collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
    let output = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let base = Path::new(metadata["workspace_root"].as_str().unwrap());

    let packages = metadata["packages"].as_array().unwrap();
    let targets = packages.iter().flat_map(|package| package["targets"].as_array().unwrap());
    let roots: Vec<_> = targets
        .filter(|target| matches!(target["kind"][0].as_str(), Some("lib" | "bin")))
        .map(|target| Path::new(target["src_path"].as_str().unwrap()))
        .collect();
    assert!(roots.len() >= packages.len(), "some package was not read: {roots:?}");

    let failures: Vec<_> = roots.iter().flat_map(|root| circles(root, base)).collect();
    assert!(failures.is_empty(), "these files import each other: {failures:#?}");
}

/// The circles of a small crate, in which `a/inner.rs` imports `b.rs`.
fn circles_with(b: &str) -> Vec<Vec<String>> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("a")).unwrap();
    for (file, text) in [
        ("lib.rs", "mod a; mod b; pub use a::A as Renamed; pub use a::*;"),
        ("a/mod.rs", "mod inner; pub use inner::A; pub fn leaf() {}"),
        ("a/inner.rs", "use crate::b::B; pub struct A(B);"),
        ("b.rs", &format!("pub struct B; {b}")),
    ] {
        std::fs::write(folder.path().join(file), text).unwrap();
    }
    circles(&folder.path().join("lib.rs"), folder.path()).into_iter().collect()
}

#[test]
fn a_circle_is_found_however_the_import_is_written() {
    for import in [
        "use crate::a::A;",
        "use super::{Renamed as Again};",
        "use crate::A;",
        "use crate::a::{self}; fn f(_: Vec<a::A>) {}",
        "use crate::a::*; fn f(_: A) {}",
        "pub use crate::a::A; fn f(_: A) {}",
        "fn f() { use crate::a::A; }",
        "fn f() { crate::a::A::new(); }",
        "fn f() { select! { recv(x) -> _ => crate::a::A::new() } }",
        "mod nested { use super::super::a::A; }",
    ] {
        assert_eq!(circles_with(import), [["a/inner.rs -> b.rs", "b.rs -> a/inner.rs"]], "{import}");
    }
}

#[test]
fn tests_comments_and_reexports_make_no_circle() {
    for harmless in [
        "#[cfg(test)] mod tests { use crate::a::A; }",
        "#[cfg(all(test, unix))] use crate::a::A;",
        "/// [`crate::a::A`]\nfn f() { println!(\"crate::a::A\"); }",
        "pub use crate::a::A;",
        "use crate::a::leaf;",
        "use other::a::A;",
    ] {
        assert_eq!(circles_with(harmless), [[""; 0]; 0], "{harmless}");
    }
}
