//! Runs the binary in a pseudo-terminal. Tests synchronize on screen text, and never sleep for a fixed time.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::{BINARY, TestHome, wait_until};

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct PtyProcess {
    master: Box<dyn MasterPty + Send>,
    child: Box<dyn Child + Send + Sync>,
    input: Box<dyn Write + Send>,
    output: Receiver<Vec<u8>>,
    parser: vt100::Parser,
    initial_termios: String,
}

impl PtyProcess {
    pub fn spawn(home: &TestHome, arguments: &[impl AsRef<OsStr>]) -> Self {
        Self::spawn_program(home, BINARY, arguments)
    }

    pub fn spawn_program(home: &TestHome, program: &str, arguments: &[impl AsRef<OsStr>]) -> Self {
        let pty = native_pty_system().openpty(PtySize { rows: 40, cols: 150, ..PtySize::default() }).unwrap();
        let initial_termios = format!("{:?}", pty.master.get_termios());
        let mut command = CommandBuilder::new(program);
        command.args(arguments);
        command.cwd(home.path());
        command.env_clear();
        home.get_environment().into_iter().for_each(|(name, value)| command.env(name, value));
        let child = pty.slave.spawn_command(command).unwrap();

        let (mut reader, (sender, output)) = (pty.master.try_clone_reader().unwrap(), channel());
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(byte_count @ 1..) = reader.read(&mut buffer) {
                let _ = sender.send(buffer[..byte_count].to_vec());
            }
        });
        let input = pty.master.take_writer().unwrap();
        Self {
            master: pty.master,
            child,
            input,
            output,
            parser: vt100::Parser::new(40.try_into().unwrap(), 150.try_into().unwrap(), 0),
            initial_termios,
        }
    }

    pub fn send_keys(&mut self, keys: &str) -> &mut Self {
        self.input.write_all(keys.as_bytes()).unwrap();
        self
    }

    #[track_caller]
    pub fn wait_for_text(&mut self, text: &str) -> &mut Self {
        self.wait_for_any_text([text]);
        self
    }

    /// Returns the index of the first of `texts` that is on screen.
    #[track_caller]
    pub fn wait_for_any_text<const N: usize>(&mut self, texts: [&str; N]) -> usize {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            if let Some(index) = texts.iter().position(|text| self.parser.screen().contents().contains(text))
            {
                return index;
            }
            match self.output.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(bytes) => self.parser.process(&bytes),
                Err(_) => panic!(
                    "timed out waiting for any of {texts:?}; the screen is:\n{}",
                    self.parser.screen().contents()
                ),
            }
        }
    }

    pub fn send_signal(&mut self, name: &str) -> &mut Self {
        let kill_command = format!("kill -{name} {}", self.child.process_id().unwrap());
        assert!(std::process::Command::new("sh").args(["-c", &kill_command]).status().unwrap().success());
        self
    }

    /// Waits for the process to exit, and returns whether the terminal modes are restored.
    pub fn exits_with_terminal_restored(&mut self) -> bool {
        while let Ok(bytes) = self.output.recv_timeout(TIMEOUT) {
            self.parser.process(&bytes);
        }
        self.wait_for_exit_code();
        self.is_terminal_restored()
    }

    pub fn wait_for_exit_code(&mut self) -> u32 {
        assert!(
            wait_until(|| self.child.try_wait().unwrap().is_some()),
            "timed out waiting for the process to exit"
        );
        self.child.wait().unwrap().exit_code()
    }

    /// Simulates another program clearing the screen.
    #[cfg(target_os = "linux")]
    pub fn clear_screen(&mut self) -> &mut Self {
        self.parser.process(b"\x1b[2J");
        self
    }

    pub fn is_terminal_restored(&self) -> bool {
        let screen = self.parser.screen();
        let has_explorer_modes = screen.alternate_screen()
            || screen.bracketed_paste()
            || screen.hide_cursor()
            || screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None;
        !has_explorer_modes && format!("{:?}", self.master.get_termios()) == self.initial_termios
    }
}

impl Drop for PtyProcess {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = self.child.kill();
        }
    }
}
