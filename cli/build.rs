//! Link options for the profile `small`, which Cargo's profiles have no setting for.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

/// That profile aborts on a panic and is stripped, so nothing reads these tables.
const DISCARD_UNWIND_TABLES: &str = "SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT AFTER .text;";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    let (out, target) = (variable("OUT_DIR"), variable("TARGET"));
    // It is PROFILE/build/PACKAGE/out. The variable PROFILE names only the profile that this one inherits from.
    let is_small = Path::new(&out).ancestors().nth(3).is_some_and(|profile| profile.ends_with("small"));
    if !is_small || !target.ends_with("-linux-gnu") || variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static") {
        return Ok(());
    }
    let script = Path::new(&out).join("small.ld");
    fs::write(&script, DISCARD_UNWIND_TABLES)?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    println!("cargo::rustc-link-arg-bins=-Wl,--no-eh-frame-hdr");
    if target == variable("HOST") && glibc_minor_version().is_some_and(|minor| minor >= 36) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    Ok(())
}

/// A loader from before glibc 2.36 can't read packed relocations.
fn glibc_minor_version() -> Option<u32> {
    let printed = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    str::from_utf8(&printed).ok()?.trim().split('.').nth(1)?.parse().ok()
}
