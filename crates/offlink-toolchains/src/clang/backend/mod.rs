//! What differs between the devices.

mod amdgpu;
mod amdgpu_registers;
mod cpu;
mod interface;
mod lto_options;
mod nvptx;

use offlink_formats::target::{Cpu, Device};

pub use self::interface::{Backend, DriverCommands, PlaceholderObject};
pub use self::lto_options::{CodegenOptions, extract_lto_options};
pub use self::nvptx::create_debug_assembler;

pub fn get_backend(device: Device) -> &'static dyn Backend {
    match device {
        Device::Cpu(Cpu::X86_64) => &cpu::CpuDevice { llvm_target: "X86" },
        Device::Cpu(Cpu::Aarch64) => &cpu::CpuDevice { llvm_target: "AArch64" },
        Device::Amdgpu => &amdgpu::Amdgpu,
        Device::Nvptx => &nvptx::Nvptx,
        Device::Spir(_) | Device::Other(_) => unreachable!("other tools link for {device:?}"),
    }
}
