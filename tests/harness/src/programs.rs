//! Runs the programs.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

/// Cargo puts a test in `deps`, beside the programs that it has built for it.
fn built(path: &str) -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let program = test.parent().unwrap().with_file_name(path).with_extension(std::env::consts::EXE_EXTENSION);
    assert!(program.exists(), "{} is missing; run `cargo build --bins --examples`", program.display());
    program
}

/// An empty working folder.
pub struct Folder(tempfile::TempDir);

impl Folder {
    #[expect(clippy::new_without_default, reason = "it makes a folder")]
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = std::fs::File::options().append(true).create(true).open(path).unwrap();
        file.write_all(content.as_ref()).unwrap();
    }

    /// `args` are separated by white space.
    pub fn leister(&self, args: &str) -> Command {
        self.command(&built("leister"), args)
    }

    pub fn example(&self, name: &str, args: &str) -> Command {
        self.command(&built(&format!("examples/{name}")), args)
    }

    /// A shell script, in which `leister` is the command. It ends at the first step that fails.
    pub fn shell(&self, script: &str) -> Command {
        let mut shell = self.command(Path::new("sh"), "-ec");
        let programs = built("leister").parent().unwrap().to_owned();
        shell.arg(script).env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
        shell
    }

    /// The first shell script under a heading of the manual.
    pub fn manual(&self, page: &str, heading: &str) -> Command {
        let page =
            std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(page))
                .unwrap();
        let (_, section) = page.split_once(&format!("# {heading}\n")).unwrap();
        self.shell(section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0)
    }

    fn command(&self, program: &Path, args: &str) -> Command {
        let mut command = Command::new(program);
        command.args(args.split_whitespace()).current_dir(&self.0);
        command.env_remove("LEISTER_TOKEN").env_remove("LEISTER_CLUSTER_SECRET");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub trait Run {
    fn feed(&mut self, stdin: &[u8]) -> Outcome;

    fn start(&mut self) -> Started;

    /// The output of a run that must succeed.
    #[track_caller]
    fn ok(&mut self) -> String {
        let outcome = self.feed(b"");
        assert_eq!(outcome.code, Some(0), "{outcome:?}");
        outcome.stdout
    }

    /// The message of a run that must be refused, and name `cause`.
    #[track_caller]
    fn refused(&mut self, cause: &str) -> String {
        let outcome = self.feed(b"");
        assert!(matches!(outcome.code, Some(1 | 2)) && outcome.stdout.is_empty(), "{outcome:?}");
        assert!(outcome.stderr.contains(cause), "{cause:?} is not in {:?}", outcome.stderr);
        outcome.stderr
    }
}

impl Run for Command {
    fn feed(&mut self, stdin: &[u8]) -> Outcome {
        let mut child = self.spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    fn start(&mut self) -> Started {
        let mut child = self.spawn().unwrap();
        let mut pipe = BufReader::new(child.stderr.take().unwrap());
        let (lines, stderr) = mpsc::channel();
        // A full pipe would stop the program at its next warning.
        std::thread::spawn(move || {
            let mut line = Vec::new();
            while pipe.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
                let _ = lines.send(String::from_utf8_lossy(&line).into_owned());
                line.clear();
            }
        });
        Started { child, stderr }
    }
}

/// A process that is killed when this is dropped.
pub struct Started {
    pub child: Child,
    /// Its lines, each with its end.
    stderr: Receiver<String>,
}

impl Started {
    /// The next line of standard error.
    pub fn note(&mut self) -> String {
        self.stderr.recv().unwrap_or_default().trim_end().to_owned()
    }

    /// The next address that it says it serves.
    #[track_caller]
    pub fn url(&mut self) -> String {
        let mut note = self.note();
        // A process of a cluster may first say that its peers are late.
        while note.contains("waiting for ") {
            note = self.note();
        }
        note.strip_prefix("serving ").expect(&note).to_owned()
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for its end, and leaves its input open meanwhile.
    pub fn finish(mut self) -> Outcome {
        let stdout = self.child.stdout.take().map(|pipe| std::io::read_to_string(pipe).unwrap());
        let (stdout, stderr) = (stdout.unwrap_or_default(), self.stderr.iter().collect());
        Outcome { code: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
pub fn eventually(expected: &str, mut read: impl FnMut() -> String) {
    let deadline = Instant::now() + crate::PATIENCE;
    loop {
        let got = read();
        if got == expected {
            return;
        }
        assert!(Instant::now() < deadline, "still {got:?}, and not {expected:?}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
