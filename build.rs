fn main() {
    // `include_dir!` does not notice a file being added.
    println!("cargo::rerun-if-changed=distros");
    println!("cargo::rerun-if-changed=drivers");
    println!("cargo::rerun-if-changed=recipes");
    println!("cargo::rerun-if-changed=signatures");
}
