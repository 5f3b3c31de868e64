// The manual's pages link to each other as files. In rustdoc each is a module, and has no images beside it.
for (const link of document.querySelectorAll(".docblock a[href]")) {
    const found = link.getAttribute("href").match(/^([\w-]+)\.md(#.*)?$/);
    if (found) link.href = `../${found[1].replaceAll("-", "_")}/index.html${found[2] ?? ""}`;
}
for (const image of document.querySelectorAll(".docblock img")) {
    image.replaceWith(`(${image.alt}: see docs/${image.getAttribute("src")} in the repository.)`);
}
