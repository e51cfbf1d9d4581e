fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=herd.proto");
    let descriptors = protox::compile(["herd.proto"], ["."])?;
    Ok(tonic_prost_build::configure().bytes(".").btree_map(".").compile_fds(descriptors)?)
}
