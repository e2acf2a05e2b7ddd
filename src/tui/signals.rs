//! Operating system signals and job control.

pub use platform::{SignalListener, can_suspend, suspend_process_group};

#[cfg_attr(windows, expect(dead_code))]
pub enum Signal {
    /// With the signal number.
    Terminate(i32),
    Suspend,
    /// The shell may have changed the terminal's modes and contents in the meantime.
    Resume,
}

#[cfg(unix)]
mod platform {
    use std::io;
    use std::task::Poll;

    use rustix::process::{self, getpgrp, getsid, kill_current_process_group};
    use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
    use tokio::signal::unix;

    use super::Signal;

    pub struct SignalListener(Vec<(i32, unix::Signal)>);

    impl SignalListener {
        pub fn new() -> io::Result<Self> {
            let open_stream = |number| Ok((number, unix::signal(unix::SignalKind::from_raw(number))?));
            let numbers = [SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGCONT];
            numbers.into_iter().map(open_stream).collect::<io::Result<_>>().map(Self)
        }

        pub async fn receive_signal(&mut self) -> Signal {
            let number = std::future::poll_fn(|context| {
                let mut streams = self.0.iter_mut();
                streams
                    .find_map(|(number, stream)| stream.poll_recv(context).is_ready().then_some(*number))
                    .map_or(Poll::Pending, Poll::Ready)
            });
            match number.await {
                SIGTSTP => Signal::Suspend,
                SIGCONT => Signal::Resume,
                number => Signal::Terminate(number),
            }
        }
    }

    /// Only a shell's job can be resumed, and a job's process group is never the session leader's.
    pub fn can_suspend() -> bool {
        getsid(None).is_ok_and(|session_id| session_id != getpgrp())
    }

    /// Returns when resumed. Stops the whole group, since the shell also waits for any wrapper script.
    pub fn suspend_process_group() -> io::Result<()> {
        Ok(kill_current_process_group(process::Signal::STOP)?)
    }
}

#[cfg(windows)]
mod platform {
    use std::io;

    use super::Signal;

    pub struct SignalListener(tokio::signal::windows::CtrlClose);

    impl SignalListener {
        pub fn new() -> io::Result<Self> {
            tokio::signal::windows::ctrl_close().map(Self)
        }

        pub async fn receive_signal(&mut self) -> Signal {
            self.0.recv().await;
            Signal::Terminate(signal_hook::consts::SIGTERM)
        }
    }

    pub fn can_suspend() -> bool {
        false
    }

    pub fn suspend_process_group() -> io::Result<()> {
        Ok(())
    }
}
