//! Compiles the CUDA kernels to PTX, if the `cuda` feature is enabled.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "cuda")]
    compile_kernels()?;
    Ok(())
}

#[cfg(feature = "cuda")]
fn compile_kernels() -> Result<(), Box<dyn std::error::Error>> {
    const MODULES: [&str; 3] = ["attention", "layers", "top_k"];
    let output_directory = std::path::PathBuf::from(std::env::var("OUT_DIR")?);
    cudaforge::KernelBuilder::new()
        .source_files(MODULES.map(|name| format!("src/nn/cuda/{name}.cu")))
        .watch(["src/nn/cuda/common.cuh"])
        .args(["-std=c++17", "-O3"])
        .build_ptx()?;
    let includes = MODULES.map(|name| format!("include_str!(\"{name}.ptx\")")).join(", ");
    let capability = cudaforge::detect_compute_cap()?.base();
    let constants = format!(
        "pub const MODULES: &[&str] = &[{includes}];\npub const COMPUTE_CAPABILITY: usize = {capability};\n"
    );
    Ok(std::fs::write(output_directory.join("ptx.rs"), constants)?)
}
