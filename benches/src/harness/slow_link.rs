//! A loopback proxy that delays every request, so that a call's time shows its round trips.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

/// Gives the port of a proxy to `server_port`. It ends with the runtime.
pub async fn open(server_port: u16, delay: Duration) -> io::Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let port = listener.local_addr()?.port();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, server_port, delay));
        }
    });
    Ok(port)
}

async fn relay(client: TcpStream, server_port: u16, delay: Duration) -> io::Result<()> {
    let server = TcpStream::connect(("127.0.0.1", server_port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut from_client, mut to_client) = client.into_split();
    let (mut from_server, mut to_server) = server.into_split();
    tokio::spawn(async move { tokio::io::copy(&mut from_server, &mut to_client).await });

    // Requests travel side by side, so a pipeline costs one delay.
    let (send, mut on_the_way) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let mut bytes = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from_client.read(&mut bytes).await
            && send.send((Instant::now() + delay, bytes[..length].to_vec())).is_ok()
        {}
    });
    while let Some((arrival, bytes)) = on_the_way.recv().await {
        sleep_until(arrival).await;
        to_server.write_all(&bytes).await?;
    }
    Ok(())
}
