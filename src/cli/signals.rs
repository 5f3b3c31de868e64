//! SIGINT and SIGTERM. The first stops the topology cleanly. A second ends the process, which is as safe as a crash.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::Client;

/// The exit code of a run that was cut short, as shells have it.
pub const INTERRUPTED: u8 = 130;

static CAUGHT: AtomicBool = AtomicBool::new(false);
static CLIENT: OnceLock<Client> = OnceLock::new();

/// Until [`stop_on_signal`] there is no commit to finish, so a signal exits at once, with `early_code`.
pub fn catch(early_code: u8) -> anyhow::Result<()> {
    Ok(ctrlc::set_handler(move || match (CAUGHT.swap(true, Ordering::SeqCst), CLIENT.get()) {
        (false, Some(client)) => drop(client.stop()),
        (false, None) => std::process::exit(early_code.into()),
        (true, _) => std::process::exit(INTERRUPTED.into()),
    })?)
}

pub fn stop_on_signal(client: Client) {
    CLIENT.get_or_init(|| client);
}

pub fn caught() -> bool {
    CAUGHT.load(Ordering::SeqCst)
}
