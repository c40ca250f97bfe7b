//! A remote store of named values, through OpenDAL: S3, Redis, or an HTTP server that takes `GET` and `PUT`.
//!
//! The libraries' errors may quote a URL or a header, so only their kind leaves this crate.

use std::collections::HashMap;
use std::io::Read;
use std::mem::ManuallyDrop;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use opendal::services::{Redis, S3, Webdav};
use opendal::{ErrorKind, Operator};
use percent_encoding::percent_decode_str;
use tokio::runtime::Runtime;
use url::{Position, Url};

/// How many requests wait for the network at once.
const MAX_REQUEST_COUNT: usize = 128;

const MAX_VALUE_SIZE: u64 = 4 << 30;
const COMPRESSION_LEVEL: i32 = 3;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its URL must start with s3://, redis://, rediss://, http:// or https://")]
    InvalidUrl,
    #[error("it did not answer in time")]
    Timeout,
    #[error("it is unreachable, or has failed")]
    Unavailable,
    #[error("it denied access")]
    AccessDenied,
    #[error("its settings are invalid or incomplete")]
    InvalidSettings,
}

impl From<opendal::Error> for Error {
    fn from(error: opendal::Error) -> Self {
        match error.kind() {
            ErrorKind::PermissionDenied => Self::AccessDenied,
            ErrorKind::ConfigInvalid => Self::InvalidSettings,
            _ => Self::Unavailable,
        }
    }
}

/// It has no `Debug` or `Display`, because it may have a password.
#[derive(Clone)]
pub struct Location(Url);

impl std::str::FromStr for Location {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is_supported =
            |url: &Url| ["s3", "redis", "rediss", "http", "https"].contains(&url.scheme()) && url.has_host();
        Url::parse(text).ok().filter(is_supported).map(Self).ok_or(Error::InvalidUrl)
    }
}

impl Location {
    /// The query has any other option of the service, under OpenDAL's name for it.
    fn create_operator(&self) -> opendal::Result<Operator> {
        let Self(url) = self;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let authority = &url[Position::BeforeHost..Position::AfterPort];
        let options = [
            ("root", decode(url.path())),
            ("username", decode(url.username())),
            ("password", url.password().map_or_default(decode)),
        ];
        let create_options = |service_options: &[(&str, String)]| {
            let options = options.iter().chain(service_options).filter(|(_, value)| !value.is_empty());
            let options = options.map(|(name, value)| (name.to_string(), value.clone()));
            HashMap::<_, _>::from_iter(options.chain(url.query_pairs().into_owned()))
        };
        let endpoint = ("endpoint", format!("{}://{authority}", url.scheme()));
        match url.scheme() {
            "s3" => Operator::from_iter::<S3>(create_options(&[("bucket", authority.to_owned())])),
            "redis" | "rediss" => {
                let pool_size = ("connection_pool_max_size", MAX_REQUEST_COUNT.to_string());
                Operator::from_iter::<Redis>(create_options(&[endpoint, pool_size]))
            }
            _ => Operator::from_iter::<Webdav>(create_options(&[
                endpoint,
                ("disable_create_dir", "true".to_owned()),
            ])),
        }
    }
}

pub struct Store {
    /// To drop it would wait for a name lookup, which cannot be cancelled.
    runtime: ManuallyDrop<Runtime>,
    operator: Operator,
}

impl Store {
    pub fn open(location: &Location) -> Result<Self, Error> {
        #[expect(deprecated, reason = "the provider with post-quantum key exchange takes minutes to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        opendal_http_transport_reqwest::install_default();
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().or(Err(Error::Unavailable))?;
        let operator = runtime.block_on(async { location.create_operator() })?;
        Ok(Self { runtime: ManuallyDrop::new(runtime), operator })
    }

    /// Passes the index and the value of each of `names` that the store has to `receive`. `timeout` is for all of them.
    pub fn download_values(
        &self,
        names: &[String],
        timeout: Duration,
        mut receive: impl FnMut(usize, Vec<u8>),
    ) -> Result<(), Error> {
        let download = async |(index, name): (usize, &String)| match self.operator.read(name).await {
            Ok(compressed) => Ok((index, decompress(compressed))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok((index, None)),
            Err(error) => Err(Error::from(error)),
        };
        let mut replies =
            stream::iter(names.iter().enumerate()).map(download).buffer_unordered(MAX_REQUEST_COUNT);
        self.runtime.block_on(limit_time(timeout, async {
            while let Some((index, value)) = replies.try_next().await? {
                value.into_iter().for_each(|value| receive(index, value));
            }
            Ok(())
        }))
    }

    /// Stops at the first failure. `timeout` is for each of `values`.
    pub fn upload_values(
        &self,
        values: impl Iterator<Item = (String, Vec<u8>)>,
        timeout: Duration,
    ) -> Result<(), Error> {
        let upload = async |(name, value): (String, Vec<u8>)| {
            let compressed = zstd::bulk::compress(&value, COMPRESSION_LEVEL).or(Err(Error::Unavailable))?;
            drop(value);
            limit_time(timeout, async { Ok(self.operator.write(&name, compressed).await.map(drop)?) }).await
        };
        self.runtime
            .block_on(stream::iter(values).map(upload).buffer_unordered(MAX_REQUEST_COUNT / 4).try_collect())
    }
}

async fn limit_time(timeout: Duration, work: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
    tokio::time::timeout(timeout, work).await.unwrap_or(Err(Error::Timeout))
}

/// A corrupt value is the same as none.
fn decompress(compressed: opendal::Buffer) -> Option<Vec<u8>> {
    let mut value = Vec::new();
    zstd::Decoder::new(&compressed.to_bytes()[..]).ok()?.take(MAX_VALUE_SIZE).read_to_end(&mut value).ok()?;
    Some(value)
}
