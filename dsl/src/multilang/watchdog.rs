//! Ends a child and all that it has started, however this process ends.
//!
//! A child that hangs never sees its input close, and after `kill -9` nothing of ours runs. So a small process leads
//! the child's process group, and kills that group once its pipe from this process closes.

use std::path::Path;
use std::process::{Child, Command};

pub(super) struct Watchdog(Option<Child>);

impl Watchdog {
    /// Puts what `command` will start in the watchdog's group. The watchdog also removes `pid_dir`.
    #[cfg(unix)]
    pub(super) fn guard(command: &mut Command, pid_dir: &Path) -> Self {
        use std::os::unix::process::CommandExt;
        use std::process::Stdio;

        const SCRIPT: &str =
            r#"trap '' HUP INT TERM TSTP TTIN TTOU; read -r line; rm -rf -- "$1"; kill -s KILL 0"#;
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", SCRIPT, "leister-watchdog"]).arg(pid_dir).process_group(0);
        let watchdog = watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        if let Err(cause) = &watchdog {
            tracing::warn!(
                "/bin/sh cannot be started, so a child that hangs can outlive this process: {cause}"
            );
        }
        // Even alone in its group, the child is spared the terminal's Ctrl-C, and can finish the open batches.
        command.process_group(watchdog.as_ref().map_or(0, |watchdog| watchdog.id().cast_signed()));
        Self(watchdog.ok())
    }

    #[cfg(not(unix))]
    pub(super) fn guard(_: &mut Command, _: &Path) -> Self {
        Self(None)
    }

    pub(super) fn kill_group(&mut self) {
        // `wait` closes the pipe first.
        let _ = self.0.take().map(|mut watchdog| watchdog.wait());
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.kill_group();
    }
}
