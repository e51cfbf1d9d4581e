//! Sets `cfg(has_module)` if `scripts/wasm.sh` has built the WebAssembly module, which then goes into the program.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(has_module)");
    // The folder is watched, since Cargo would rebuild every time for a missing file.
    println!("cargo::rerun-if-changed=site");
    if ["site/herd.wasm", "site/notices.txt"].iter().all(|path| std::path::Path::new(path).exists()) {
        println!("cargo::rustc-cfg=has_module");
    }
}
