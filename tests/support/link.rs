//! A network link to a test's database, which the test can cut, silence or slow down.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use url::Url;

use super::RUNTIME;
use super::database::{Database, Driver};

const VERSION: &[u8] = b"server_version\0";

pub struct Link {
    pub url: String,
    cuts: watch::Sender<()>,
    faults: Arc<Faults>,
    listener: JoinHandle<()>,
}

#[derive(Default)]
struct Faults {
    lose_commit_reply: AtomicBool,
    silent: AtomicBool,
    round_trips: AtomicU64,
    delay_ms: AtomicU64,
    version: Mutex<Option<[u8; 2]>>,
    silent_after: Mutex<Option<&'static str>>,
}

impl Link {
    pub fn to(db: &Database<impl Driver>) -> Self {
        let mut url: Url = db.url().parse().unwrap();
        let server_port = url.port().unwrap();
        let socket = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        url.set_port(Some(socket.local_addr().unwrap().port())).unwrap();
        let (cuts, faults) = (watch::Sender::new(()), Arc::new(Faults::default()));
        let shared = (cuts.clone(), Arc::clone(&faults));
        let listener = RUNTIME.spawn(async move {
            while let Ok((client, _)) = socket.accept().await {
                tokio::spawn(relay(client, server_port, shared.0.subscribe(), shared.1.clone()));
            }
        });
        Self { url: url.into(), cuts, faults, listener }
    }

    /// Makes each round trip take so much longer.
    pub fn delay(&self, milliseconds: u64) {
        self.faults.delay_ms.store(milliseconds, Ordering::SeqCst);
    }

    /// How many there have been since this was last asked.
    pub fn round_trips(&self) -> u64 {
        self.faults.round_trips.swap(0, Ordering::SeqCst)
    }

    /// Ends every connection that is open now. New ones get through.
    pub fn cut(&self) {
        self.cuts.send_replace(());
    }

    /// From now on nothing gets through, on any connection, and neither end hears that the other has closed.
    pub fn fall_silent(&self) {
        self.faults.silent.store(true, Ordering::SeqCst);
    }

    /// The same for one connection, once it has passed `text` on to the server.
    pub fn fall_silent_after(&self, text: &'static str) {
        *self.faults.silent_after.lock().unwrap() = Some(text);
    }

    pub fn has_fallen_silent(&self) -> bool {
        self.faults.silent_after.lock().unwrap().is_none()
    }

    /// Has PostgreSQL announce another major version.
    pub fn pose_as_version(&self, major: [u8; 2]) {
        *self.faults.version.lock().unwrap() = Some(major);
    }

    /// Cuts the next load's connection once the server has committed it, before the client hears so.
    pub fn lose_commit_reply(&self) {
        self.faults.lose_commit_reply.store(true, Ordering::SeqCst);
    }

    pub fn has_lost_a_reply(&self) -> bool {
        !self.faults.lose_commit_reply.load(Ordering::SeqCst)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn relay(
    mut client: TcpStream,
    server_port: u16,
    mut cuts: watch::Receiver<()>,
    faults: Arc<Faults>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", server_port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let holds = |bytes: &[u8], text: &str| bytes.windows(text.len()).any(|window| window == text.as_bytes());
    let (mut up, mut down, mut is_committing) = (vec![0; 65536], vec![0; 65536], false);
    let mut is_answered = true;
    loop {
        tokio::select! {
                    _ = cuts.changed() => return Ok(()),
                    read = client.read(&mut up) => {
                        if faults.silent.load(Ordering::SeqCst) {
                            break;
                        }
                        let bytes @ [_, ..] = &up[..read?] else { return Ok(()) };
                        is_committing |= faults.lose_commit_reply.load(Ordering::SeqCst) && holds(bytes, "SET status = 'succeeded'");
                        if std::mem::take(&mut is_answered) {
                            faults.round_trips.fetch_add(1, Ordering::SeqCst);
                            if let delay @ 1.. = faults.delay_ms.load(Ordering::SeqCst) {
                                tokio::time::sleep(std::time::Duration::from_millis(delay)).await;
                            }
                        }
        server.write_all(bytes).await?;
                        if faults.silent_after.lock().unwrap().take_if(|text| holds(bytes, text)).is_some() {
                            break;
                        }
                    }
                    read = server.read(&mut down) => {
                        if faults.silent.load(Ordering::SeqCst) {
                            break;
                        }
                        let bytes @ [_, ..] = &mut down[..read?] else { return Ok(()) };
                        if let Some(major) = *faults.version.lock().unwrap()
                            && let Some(at) = bytes.windows(VERSION.len()).position(|window| window == VERSION)
                        {
                            bytes[at + VERSION.len()..][..2].copy_from_slice(&major);
                        }
                        if is_committing && holds(bytes, "COMMIT\0") && faults.lose_commit_reply.swap(false, Ordering::SeqCst) {
                            return Ok(());
                        }
                        is_answered = true;
        client.write_all(bytes).await?;
                    }
                }
    }
    // Both sockets stay open for as long as the link does.
    cuts.changed().await.ok();
    Ok(())
}
