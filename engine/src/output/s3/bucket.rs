//! Uploading whole files. Any failure holds the output, since no record can be at fault.

use super::client::{Client, Reply, element, refusal, successful};
use super::credentials::{CredentialCache, CredentialSource};
use crate::base::fs::OwnFile;
use crate::base::sync::lock;
use crate::net::client::remote::Remote;
use crate::output::layouts::column_types::ColumnList;
use crate::output::rolling::{COLUMN_LIST, Store};
use crate::output::verdict::Verdict;
use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use rusty_s3::actions::CreateMultipartUpload;
use rusty_s3::{Bucket, Credentials, S3Action};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use ureq_proto::http::{Method, StatusCode, header};

/// A larger file goes in parts of this size, so that no more of it is in memory.
const PART: u64 = 8 << 20;
const MOST_PARTS: u64 = 10_000;
const SIGNATURE_LIFETIME: Duration = Duration::from_secs(900);

pub(super) struct BucketPlan {
    pub(super) bucket: Bucket,
    pub(super) remote: Arc<Remote>,
    pub(super) credentials: CredentialSource,
    /// The prefix that all its objects have.
    pub(super) root: String,
    pub(super) extension: String,
}

pub(super) struct BucketStore {
    plan: Arc<BucketPlan>,
    client: Client,
    credentials: CredentialCache,
    /// The object and the id of each upload that has failed, and could not be aborted yet.
    unfinished: Mutex<Vec<(String, String)>>,
}

impl BucketStore {
    pub(super) fn open(plan: Arc<BucketPlan>) -> io::Result<Self> {
        plan.credentials.check()?;
        let client = Client::new(plan.remote.clone());
        Ok(Self { plan, client, credentials: CredentialCache::default(), unfinished: Mutex::default() })
    }

    fn keys(&self) -> io::Result<Credentials> {
        self.credentials.current(&self.plan.credentials)
    }

    fn send<'a, A: S3Action<'a>>(&self, mut action: A, headers: &[(&str, &str)], body: &[u8]) -> io::Result<Reply> {
        let method = Method::from_bytes(A::METHOD.to_str().as_bytes()).map_err(io::Error::other)?;
        // The signature does not cover the body, so this is what shows that it came whole.
        let digest = (method == Method::PUT).then(|| BASE64_STANDARD.encode(Md5::digest(body)));
        let headers: Vec<_> =
            headers.iter().copied().chain(digest.as_deref().map(|digest| ("content-md5", digest))).collect();
        headers.iter().for_each(|&(name, value)| action.headers_mut().insert(name.to_owned(), value.to_owned()));
        let reply = self.client.call(method, action.sign(SIGNATURE_LIFETIME).as_str(), &headers, body)?;
        if matches!(reply.status(), StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            self.credentials.forget();
        }
        Ok(reply)
    }

    /// The user's headers, such as a storage class. They go with each request that makes an object.
    fn object_headers(&self) -> Vec<(&str, &str)> {
        let headers = self.plan.remote.headers.iter();
        headers.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?))).collect()
    }

    fn upload(&self, staged: &Path, object: &str) -> io::Result<()> {
        let (bucket, keys, size) = (&self.plan.bucket, self.keys()?, staged.metadata()?.len());
        if size <= PART {
            return tag_of(self.send(
                bucket.put_object(Some(&keys), object),
                &self.object_headers(),
                &fs::read(staged)?,
            )?)
            .map(drop);
        }
        let begun =
            successful(self.send(bucket.create_multipart_upload(Some(&keys), object), &self.object_headers(), b"")?)?;
        let begun =
            CreateMultipartUpload::parse_response(&String::from_utf8_lossy(begun.body())).map_err(|_| foreign())?;
        self.upload_parts(File::open(staged)?, size, object, begun.upload_id()).inspect_err(|_| {
            lock(&self.unfinished).push((object.to_owned(), begun.upload_id().to_owned()));
        })
    }

    fn upload_parts(&self, mut file: File, size: u64, object: &str, upload: &str) -> io::Result<()> {
        let (bucket, part_size) = (&self.plan.bucket, PART.max(size.div_ceil(MOST_PARTS)));
        let (mut tags, mut part) = (Vec::new(), Vec::with_capacity(part_size as usize));
        for number in 1..=size.div_ceil(part_size) as u16 {
            part.clear();
            file.by_ref().take(part_size).read_to_end(&mut part)?;
            tags.push(tag_of(self.send(
                bucket.upload_part(Some(&self.keys()?), object, number, upload),
                &[],
                &part,
            )?)?);
        }
        let keys = self.keys()?;
        let completion = bucket.complete_multipart_upload(Some(&keys), object, upload, tags.iter().map(String::as_str));
        let body = completion.clone().body();
        let reply = self.send(completion, &[], body.as_bytes())?;
        // S3 answers 200 at once, and may then put an error in the body.
        let is_whole = reply.status().is_success() && element(&reply, "ETag").is_some();
        if is_whole { Ok(()) } else { Err(refusal(&reply)) }
    }

    /// The parts of an upload cost money until it is aborted.
    fn abort_unfinished(&self) {
        lock(&self.unfinished).retain(|(object, upload)| {
            let abort =
                |keys| self.send(self.plan.bucket.abort_multipart_upload(Some(&keys), object, upload), &[], b"");
            !self
                .keys()
                .and_then(abort)
                .is_ok_and(|reply| reply.status().is_success() || reply.status() == StatusCode::NOT_FOUND)
        });
    }
}

fn foreign() -> io::Error {
    io::Error::other("the reply is not one that S3 gives")
}

/// A success with no tag is from something else, such as a login page.
fn tag_of(reply: Reply) -> io::Result<String> {
    let reply = successful(reply)?;
    reply.headers().get(header::ETAG).and_then(|tag| tag.to_str().ok()).map(str::to_owned).ok_or_else(foreign)
}

impl Store for BucketStore {
    fn publish(&self, staged: &Path, route: &str, stem: &str) -> Verdict {
        let uploaded = self.upload(staged, &format!("{route}{stem}{}", self.plan.extension));
        self.abort_unfinished();
        // If it stays, it goes with its directory.
        uploaded.map(|()| drop(fs::remove_file(staged))).into()
    }

    fn agree_on(&self, proposed: &ColumnList) -> io::Result<ColumnList> {
        let (bucket, object) = (&self.plan.bucket, format!("{}{COLUMN_LIST}", self.plan.root));
        let stored = self.send(bucket.get_object(Some(&self.keys()?), &object), &[], b"")?;
        // To one who may not list the bucket, a missing object is forbidden.
        let (mut list, condition) = match stored.status() {
            StatusCode::NOT_FOUND | StatusCode::FORBIDDEN => {
                (ColumnList::new(Vec::new()), ("if-none-match", "*".to_owned()))
            }
            status if status.is_success() => (ColumnList::parse(stored.body())?, ("if-match", tag_of(stored)?)),
            _ => return Err(refusal(&stored)),
        };
        if list.adopt(proposed) {
            let mut headers = self.object_headers();
            headers.retain(|(name, _)| *name != "x-amz-storage-class");
            headers.push((condition.0, &condition.1));
            let reply = self.send(bucket.put_object(Some(&self.keys()?), &object), &headers, &list.to_bytes())?;
            if reply.status() == StatusCode::PRECONDITION_FAILED {
                return Err(io::Error::other(format!(
                    "another writer has just changed {object}, or it may not be read"
                )));
            }
            tag_of(reply)?;
        }
        Ok(list)
    }

    fn own_files(&self) -> Option<Arc<OwnFile>> {
        None
    }

    fn interrupt(&self) {
        self.client.interrupt();
    }
}
