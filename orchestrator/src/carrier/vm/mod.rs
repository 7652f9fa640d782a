//! `--backend vm`: one QEMU VM for each scenario, with no disk and no network device.

mod initramfs;
mod kernel;

use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use backlot_images::find_program;
use futures_util::future::BoxFuture;
use tokio::process::Command;

pub use initramfs::MODULES_FOLDER;

use super::Carrier;
use super::inside::Role;
use super::link::{Channel, Link, Log};
use super::payload::{EXECUTABLE, Payload};
use kernel::Kernel;

/// Long enough for an emulated boot on a busy machine.
const PATIENCE: Duration = Duration::from_mins(10);

#[derive(clap::Args, Clone, Debug)]
#[group(id = "vm")]
#[command(next_help_heading = "With --backend vm")]
pub struct Options {
    /// The kernel to boot [default: the running one, from /boot]
    #[arg(long, value_name = "FILE", env = "BACKLOT_VM_KERNEL")]
    vm_kernel: Option<PathBuf>,
    /// The kernel's modules [default: lib/modules/VERSION beside its folder]
    #[arg(long, value_name = "DIR", env = "BACKLOT_VM_MODULES")]
    vm_modules: Option<PathBuf>,
    /// Memory for each VM, which also holds everything that a scenario writes
    #[arg(long, value_name = "MIB", env = "BACKLOT_VM_MEMORY", default_value_t = 2048)]
    #[arg(value_parser = clap::value_parser!(u32).range(512..))]
    vm_memory: u32,
    /// The emulator [default: qemu-system-ARCH on PATH]
    #[arg(long, value_name = "PROGRAM", env = "BACKLOT_QEMU")]
    qemu: Option<String>,
}

pub struct Machines {
    qemu: PathBuf,
    arguments: Vec<OsString>,
    build: String,
}

impl Machines {
    /// Blocks while it builds the initramfs, the first time.
    pub fn prepare(options: &Options, payload: Payload) -> Result<Self, String> {
        let name = options
            .qemu
            .clone()
            .unwrap_or_else(|| format!("qemu-system-{}", std::env::consts::ARCH));
        let qemu = find_program(&name).ok_or_else(|| {
            format!("cannot find {name}\nInstall QEMU (Debian and Ubuntu: qemu-system), or name it with --qemu.")
        })?;
        let kernel = Kernel::find(options.vm_kernel.as_deref(), options.vm_modules.as_deref())?;
        let initramfs = initramfs::cached(&payload, &kernel).map_err(|error| error.to_string())?;

        let mut arguments = machine(kvm_works(), options.vm_memory)?;
        arguments.extend([
            "-kernel".into(),
            kernel.image.into(),
            "-initrd".into(),
            initramfs.into(),
        ]);
        Ok(Self { qemu, arguments, build: payload.build })
    }

    fn start(&self) -> std::io::Result<Channel> {
        let mut child = Command::new("/proc/self/exe")
            .arg(Role::Tether.argument())
            .arg(std::process::id().to_string())
            .arg(&self.qemu)
            .args(&self.arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // Ctrl-C is for backlot, which then asks the VM for what it has so far.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        let streams = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, output), console) = streams.ok_or(std::io::ErrorKind::BrokenPipe)?;
        Ok(Channel {
            input: Box::pin(input),
            output: Box::pin(output),
            log: Log::following(console),
            patience: PATIENCE,
            remove: Box::pin(async move { drop(child.kill().await) }),
        })
    }
}

impl Carrier for Machines {
    fn acquire(&self) -> BoxFuture<'_, Result<Link, String>> {
        Box::pin(async {
            let channel = self.start().map_err(|error| format!("cannot start QEMU: {error}"))?;
            Link::open(channel, &self.build).await.map_err(|unfit| unfit.reason)
        })
    }

    fn enforces_limits(&self) -> bool {
        true
    }
}

/// Some hosts have `/dev/kvm` on a processor that cannot run a guest.
fn kvm_works() -> bool {
    let cpu = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let has_extension = cpu.split_whitespace().any(|flag| flag == "vmx" || flag == "svm");
    (has_extension || !cfg!(target_arch = "x86_64"))
        && OpenOptions::new().read(true).write(true).open("/dev/kvm").is_ok()
}

fn machine(has_kvm: bool, memory_mib: u32) -> Result<Vec<OsString>, String> {
    let (board, console) = match std::env::consts::ARCH {
        "x86_64" => ("q35,sata=off,smm=off", "ttyS0"),
        "aarch64" => ("virt,gic-version=max", "ttyAMA0"),
        other => return Err(format!("--backend vm does not support {other}")),
    };
    // An emulated guest's clock counts instructions, one to the nanosecond, and runs in real time
    // only while the guest idles. However slow emulation is, a timeout or a grace period then
    // covers the same work, and a sleep keeps its length.
    let (processor, kernel_options) = match has_kvm {
        true => ("-accel kvm -cpu host -smp 2", ""),
        false => (
            "-accel tcg -cpu max -icount shift=0",
            "tsc_early_khz=1000000 tsc=reliable no_timer_check mitigations=off",
        ),
    };
    let words = format!(
        "-nodefaults -no-user-config -display none -nic none -no-reboot -machine {board} \
         {processor} -m {memory_mib} -serial file:/dev/stderr -chardev stdio,id=channel,signal=off \
         -device virtio-serial-pci,max_ports=2 -device virtserialport,chardev=channel -append"
    );
    let command_line = format!(
        "console={console} quiet panic=-1 random.trust_cpu=on cryptomgr.notests {kernel_options} \
         rdinit={EXECUTABLE} -- {}",
        Role::Machine.argument()
    );
    Ok(words.split_whitespace().chain([&*command_line]).map(OsString::from).collect())
}
