//! Finds libddpeval by pkg-config.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if let Err(error) = pkg_config::Config::new().range_version("1.1".."2").probe("ddpeval") {
        eprintln!(
            "{error}\nInstall libddpeval 1.1 or a later 1.x, and add the folder of its ddpeval.pc to PKG_CONFIG_PATH."
        );
        std::process::exit(1);
    }
}
