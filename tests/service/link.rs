//! A network link to a test's database, which the test can cut.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use url::Url;

use crate::support::{Db, RUNTIME};

pub struct Link {
    pub url: String,
    cuts: watch::Sender<()>,
    lose_commit_reply: Arc<AtomicBool>,
    listener: JoinHandle<()>,
}

impl Link {
    pub fn to(db: &Db) -> Self {
        let mut url: Url = db.url().parse().unwrap();
        let server_port = url.port().unwrap();
        let socket = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        url.set_port(Some(socket.local_addr().unwrap().port())).unwrap();
        let (cuts, lose_commit_reply) = (watch::Sender::new(()), Arc::new(AtomicBool::new(false)));
        let shared = (cuts.clone(), Arc::clone(&lose_commit_reply));
        let listener = RUNTIME.spawn(async move {
            while let Ok((client, _)) = socket.accept().await {
                tokio::spawn(relay(client, server_port, shared.0.subscribe(), shared.1.clone()));
            }
        });
        Self { url: url.into(), cuts, lose_commit_reply, listener }
    }

    /// Ends every connection that is open now. New ones get through.
    pub fn cut(&self) {
        self.cuts.send_replace(());
    }

    /// Cuts the next load's connection once the server has committed it, before the client hears so.
    pub fn lose_commit_reply(&self) {
        self.lose_commit_reply.store(true, Ordering::SeqCst);
    }

    pub fn has_lost_a_reply(&self) -> bool {
        !self.lose_commit_reply.load(Ordering::SeqCst)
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
    lose_commit_reply: Arc<AtomicBool>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", server_port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let holds = |bytes: &[u8], text: &str| bytes.windows(text.len()).any(|window| window == text.as_bytes());
    let (mut up, mut down, mut is_committing) = (vec![0; 65536], vec![0; 65536], false);
    loop {
        tokio::select! {
            _ = cuts.changed() => return Ok(()),
            read = client.read(&mut up) => {
                let bytes @ [_, ..] = &up[..read?] else { return Ok(()) };
                is_committing |= lose_commit_reply.load(Ordering::SeqCst) && holds(bytes, "SET status = 'succeeded'");
                server.write_all(bytes).await?;
            }
            read = server.read(&mut down) => {
                let bytes @ [_, ..] = &down[..read?] else { return Ok(()) };
                if is_committing && holds(bytes, "COMMIT\0") && lose_commit_reply.swap(false, Ordering::SeqCst) {
                    return Ok(());
                }
                client.write_all(bytes).await?;
            }
        }
    }
}
