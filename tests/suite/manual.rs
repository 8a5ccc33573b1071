//! The manual's pages, and the links between them.

use std::fs;
use std::path::{Path, PathBuf};

use smitap_tests::workspace;

/// The README, and the pages of the guide and of the reference.
pub fn pages() -> Vec<PathBuf> {
    let folders = ["docs/guide", "docs/reference"].map(|folder| workspace().join(folder));
    let entries = folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let mut pages: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    pages.sort();
    pages.push(workspace().join("README.md"));
    pages
}

/// A page without its blocks of code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("\n```").step_by(2).collect()
}

/// The anchor of each heading, as GitHub makes it.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept = heading.chars().filter(|&c| c.is_alphanumeric() || " -_".contains(c));
        kept.collect::<String>().trim().to_lowercase().replace(' ', "-")
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

/// Whether a link on a page leads to a file, and to a heading there if it names one.
fn arrives(page: &Path, link: &str) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { page.to_owned() } else { page.with_file_name(path) };
    target.exists() && (anchor.is_empty() || anchors(&target).iter().any(|found| found == anchor))
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let others = [
        "CHANGELOG.md",
        "CONTRIBUTING.md",
        "adapters/node/src/source/amdsmi/README.md",
        "fuzz/README.md",
        "tests/papi-reference/README.md",
        "tests/rig/README.md",
    ];
    let mut broken = Vec::new();
    for page in pages().into_iter().chain(others.map(|page| workspace().join(page))) {
        let text = prose(&page);
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        let lost = links.filter(|link| !link.contains("://") && !arrives(&page, link));
        broken.extend(lost.map(|link| format!("{}: {link}", page.display())));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = prose(&workspace().join("README.md"));
    for page in pages().iter().filter(|page| !page.ends_with("README.md")) {
        let link = format!("]({})", page.strip_prefix(workspace()).unwrap().display());
        assert!(readme.contains(&link), "the README lacks {}", page.display());
    }
}
