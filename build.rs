//! Links the binary statically, and lists its crates with their licence notices for `installer::package::materials`.

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, process::Command};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
/// A name and a version.
type CrateId = (String, String);

#[derive(Default)]
struct Crate {
    licence: String,
    needs: BTreeSet<CrateId>,
}

fn linked_crates() -> Result<BTreeMap<CrateId, Crate>> {
    let tree = Command::new(env::var("CARGO")?)
        .args([
            "tree",
            "--locked",
            "--color=never",
            "--edges=normal,no-proc-macro",
            "--prefix=depth",
            "--format= {p}|{l}|",
            "--target",
        ])
        .arg(env::var("TARGET")?)
        .output()?;
    if !tree.status.success() {
        return Err(format!(
            "`cargo tree` failed: {}",
            String::from_utf8_lossy(&tree.stderr)
        )
        .into());
    }
    let (mut crates, mut path) = (BTreeMap::<CrateId, Crate>::new(), Vec::<CrateId>::new());
    for line in String::from_utf8(tree.stdout)?.lines() {
        let [depth, name, version, ..] = Vec::from_iter(line.split([' ', '|']))[..] else {
            return Err(format!("cannot read `{line}` from `cargo tree`").into());
        };
        let id = (name.to_owned(), version.trim_start_matches('v').to_owned());
        path.truncate(depth.parse()?);
        if let Some(parent) = path.last() {
            crates
                .entry(parent.clone())
                .or_default()
                .needs
                .insert(id.clone());
        }
        crates.entry(id.clone()).or_default().licence =
            line.rsplit('|').nth(1).unwrap_or_default().into();
        path.push(id);
    }
    Ok(crates)
}

/// In the form that cargo-auditable defines.
fn list(crates: &BTreeMap<CrateId, Crate>) -> String {
    let entry = |((name, version), found): (&CrateId, &Crate)| {
        let needs = Vec::from_iter(found.needs.iter().map(|id| crates.range(..id).count()));
        let source = if name == env!("CARGO_PKG_NAME") {
            r#""local","root":true"#
        } else {
            r#""crates.io""#
        };
        format!(
            r#"{{"name":"{name}","version":"{version}","source":{source},"dependencies":{needs:?}}}"#
        )
    };
    format!(
        r#"{{"packages":[{}]}}"#,
        Vec::from_iter(crates.iter().map(entry)).join(",")
    )
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let found = fs::read_dir(folder).into_iter().flatten().flatten();
    BTreeSet::from_iter(found.map(|entry| entry.path()))
        .into_iter()
        .collect()
}

/// The notices in a folder and `depth` levels below it, where a crate keeps the C sources that it bundles.
fn notices_in(folder: &Path, depth: u8, found: &mut BTreeSet<String>) {
    for path in entries(folder) {
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        let is_notice = ["licen", "copying", "copyright", "notice", "unlicense"]
            .iter()
            .any(|start| name.starts_with(start));
        if path.is_dir() && depth > 0 {
            notices_in(&path, depth - 1, found);
        } else if is_notice
            && !name.ends_with(".rs")
            && let Ok(bytes) = fs::read(&path)
        {
            found.insert(String::from_utf8_lossy(&bytes).trim().replace('\r', ""));
        }
    }
}

fn notices(crates: &BTreeMap<CrateId, Crate>) -> Result<String> {
    let home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or(env::home_dir().map(|home| home.join(".cargo")));
    let mut sources = entries(&home.unwrap_or_default().join("registry/src"));
    sources.push("vendor".into());
    let mut text = String::from("rdma-agent links these crates.\n\n");
    let mut owners: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for ((name, version), found) in crates
        .iter()
        .filter(|((name, _), _)| name != env!("CARGO_PKG_NAME"))
    {
        let mut folders = sources
            .iter()
            .map(|source| source.join(format!("{name}-{version}")))
            .chain([Path::new("vendor").join(name)]);
        let folder = folders.find(|folder| folder.is_dir()).ok_or(format!(
            "the source of {name} is neither in CARGO_HOME nor in vendor/"
        ))?;
        let mut own = BTreeSet::new();
        notices_in(&folder, 3, &mut own);
        text += &format!(
            "{name} {version}: {}{}\n",
            found.licence,
            if own.is_empty() {
                " (it ships no notice)"
            } else {
                ""
            }
        );
        for notice in own {
            owners.entry(notice).or_default().push(name);
        }
    }
    for (notice, names) in owners {
        text += &format!("\n======== {}\n\n{notice}\n", names.join(", "));
    }
    Ok(text)
}

/// `crt-static` can be set only outside the package, where `cargo install` would not find it.
/// So the linker is given each system library's archive in place of its shared object.
fn link_statically(out: &Path) -> Result<()> {
    if env::var("CARGO_CFG_TARGET_ENV")? != "gnu"
        || env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|all| all.contains("crt-static"))
    {
        return Ok(());
    }
    for name in ["gcc_s", "util", "rt", "pthread", "m", "dl", "c"] {
        let archive = name.replace("gcc_s", "gcc_eh");
        let script = format!("GROUP(-l:lib{archive}.a -l:libc.a -l:libgcc.a -l:libgcc_eh.a)");
        fs::write(out.join(format!("lib{name}.so")), script)?;
    }
    println!("cargo::rustc-link-arg-bins=-L{}", out.display());
    // As rustc would choose.
    let flags = match env::var("CARGO_CFG_TARGET_ARCH")?.as_str() {
        "x86_64" => &["-static-pie"][..],
        _ => &["-static", "-no-pie"],
    };
    for flag in flags {
        println!("cargo::rustc-link-arg-bins={flag}");
    }
    Ok(())
}

fn main() -> Result<()> {
    // `include_dir!` does not notice a file being added.
    for path in [
        "distros",
        "drivers",
        "recipes",
        "signatures",
        "Cargo.lock",
        "Cargo.toml",
    ] {
        println!("cargo::rerun-if-changed={path}");
    }
    let (crates, out) = (linked_crates()?, PathBuf::from(env::var("OUT_DIR")?));
    link_statically(&out)?;
    let mut packed = ZlibEncoder::new(
        fs::File::create(out.join("crates.zlib"))?,
        Compression::default(),
    );
    packed.write_all(list(&crates).as_bytes())?;
    packed.finish()?;
    let mut packed = GzEncoder::new(
        fs::File::create(out.join("notices.gz"))?,
        Compression::best(),
    );
    packed.write_all(notices(&crates)?.as_bytes())?;
    packed.finish()?;
    Ok(())
}
