//! From an address to a session: the socket, TLS and the password.

use std::time::Duration;

use bytes::BytesMut;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::{Address, Connection, Socket, unexpected};
use crate::problem::{Problem, ProblemKind, Result};

/// Making a slot has no time limit, so only the kernel can notice that the server has gone meanwhile.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(10));

pub(super) async fn dial(address: &Address) -> Result<Box<dyn Socket>> {
    let Address { host, port, .. } = address;
    let failed = |error| Problem::connection(format_args!("{host}, port {port}: {error}"));
    #[cfg(unix)]
    if host.starts_with('/') {
        let socket = tokio::net::UnixStream::connect(format!("{host}/.s.PGSQL.{port}")).await;
        return Ok(Box::new(socket.map_err(failed)?));
    }
    let mut socket = TcpStream::connect((host.as_str(), *port)).await.map_err(failed)?;
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)?;

    let Some(config) = address.tls.clone() else { return Ok(Box::new(socket)) };
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    socket.write_all(&request).await?;
    match socket.read_u8().await? {
        b'S' => {}
        b'N' if address.requires_tls => {
            let message =
                "the URL's `sslmode` requires TLS, but PostgreSQL has none; set `ssl = on`";
            return Err(Problem::new(ProblemKind::Server, message));
        }
        b'N' => return Ok(Box::new(socket)),
        _ => return Err(unexpected()),
    }
    let name = ServerName::try_from(host.clone()).map_err(Problem::connection)?;
    match TlsConnector::from(config).connect(name, socket).await {
        Ok(socket) => Ok(Box::new(socket)),
        Err(error) if error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>()) => {
            let fix = "check the host and `sslrootcert` in the URL";
            Err(Problem::new(ProblemKind::Url, format!("TLS with {host} failed: {error}; {fix}")))
        }
        Err(error) => Err(failed(error)),
    }
}

pub(super) async fn log_in(
    connection: &mut Connection,
    address: &Address,
    parameters: &[(&str, &str)],
) -> Result<()> {
    let common = [
        ("user", address.user.as_str()),
        ("database", &address.database),
        ("options", &address.options),
        ("application_name", "cacheable"),
        ("client_encoding", "UTF8"),
        // A role's defaults are meant for the application.
        ("default_transaction_isolation", "read committed"),
        ("default_transaction_read_only", "off"),
        ("lock_timeout", "0"),
        ("statement_timeout", "0"),
    ];
    let all = common.into_iter().chain(parameters.iter().copied());
    connection.send(|out| frontend::startup_message(all, out)).await?;

    let missing =
        || Problem::new(ProblemKind::Role, "PostgreSQL wants a password; put it in the URL");
    let password = || address.password.as_deref().map(str::as_bytes).ok_or_else(missing);
    loop {
        match connection.receive().await? {
            Message::AuthenticationSasl(_) => scram(connection, password()?).await?,
            Message::AuthenticationMd5Password(body) => {
                let hash = md5_hash(address.user.as_bytes(), password()?, body.salt());
                connection.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
            }
            Message::AuthenticationCleartextPassword => {
                let password = password()?;
                connection.send(|out| frontend::password_message(password, out)).await?;
            }
            Message::AuthenticationGss | Message::AuthenticationSspi => {
                let message = "the feed cannot log in by GSSAPI or SSPI; \
                               give its role `scram-sha-256` in `pg_hba.conf`";
                return Err(Problem::new(ProblemKind::Role, message));
            }
            Message::ReadyForQuery(_) => return Ok(()),
            _ => {}
        }
    }
}

async fn scram(connection: &mut Connection, password: &[u8]) -> Result<()> {
    let mut scram = ScramSha256::new(password, ChannelBinding::unsupported());
    let first = |out: &mut _| frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out);
    connection.send(first).await?;
    let Message::AuthenticationSaslContinue(challenge) = connection.receive().await? else {
        return Err(unexpected());
    };
    scram.update(challenge.data())?;
    connection.send(|out| frontend::sasl_response(scram.message(), out)).await?;
    let Message::AuthenticationSaslFinal(proof) = connection.receive().await? else {
        return Err(unexpected());
    };
    Ok(scram.finish(proof.data())?)
}
