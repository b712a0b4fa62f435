//! Uploads and credentials, against mocks. `scripts/check_archive.py` has a store that checks signatures.

use crate::support::recorder::{Recorder, reply};
use crate::support::{Scratch, numbered};
use jiff::{SignedDuration, Timestamp};
use lograil_bench::http::{Reply, Request};
use serde_json::json;
use std::io::Read;

const KEYS: &str = "AWS_ACCESS_KEY_ID=own AWS_SECRET_ACCESS_KEY=s3cret";

fn stored() -> Reply {
    Reply { headers: vec![("etag", "\"1\"".to_owned())], ..200.into() }
}

fn failure(status: u16, code: &str) -> Reply {
    reply(status, format!("<Error><Code>{code}</Code><Token>t0ken</Token></Error>"))
}

fn parameter<'a>(request: &'a Request<'_>, name: &str) -> Option<&'a str> {
    request.target.split(['?', '&']).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

/// A store that keeps the access key and the token of each upload.
fn noting_keys() -> Recorder<String> {
    Recorder::new(|request, keys: &mut Vec<String>| {
        let key = parameter(request, "X-Amz-Credential").unwrap().split('%').next().unwrap();
        keys.push(format!("{key} {}", parameter(request, "X-Amz-Security-Token").unwrap_or("-")));
        stored()
    })
}

fn ship<T: Clone + Send + 'static>(store: &Recorder<T>) -> String {
    format!("HOME=. lograil a.log --from-start --to s3=s3://logs/ --s3-endpoint {}", store.url())
}

#[test]
fn failures_hold_the_output_and_their_bodies_are_not_shown() {
    let scratch = Scratch::new();
    scratch.write("a.log", "app=a/b n=1\n");
    let store = Recorder::new(|request, objects: &mut Vec<(String, Vec<u8>)>| {
        objects.push((request.target.split('?').next().unwrap().to_owned(), request.body.to_vec()));
        match objects.len() {
            1 => failure(400, "ExpiredToken"),
            2 => failure(404, "NoSuchBucket"),
            3 => failure(503, "SlowDown"),
            4 => reply(200, "<html>Please log in</html>"),
            _ => stored(),
        }
    });
    let target = format!("--to 's3=s3://logs/app={{app}}' --s3-endpoint {}", store.url());
    let ended = scratch.run(&format!("{KEYS} lograil -N a.log --stats --meta off {target}"));
    ended.ends_with(0, "ExpiredToken");
    assert!(!ended.stderr.contains("t0ken") && !ended.stderr.contains("Signature"), "{}", ended.stderr);
    assert_eq!([ended.stat("delivered"), ended.stat("rejected")], [1, 0]);
    let uploads = store.kept();
    let ((path, body), mut text) = (&uploads[0], String::new());
    assert!(uploads.len() == 5 && uploads.iter().all(|upload| *upload == uploads[0]));
    assert!(path.starts_with("/logs/app%3Da%252Fb/") && path.ends_with(".json.gz"), "{path}");
    flate2::read::MultiGzDecoder::new(&body[..]).read_to_string(&mut text).unwrap();
    assert_eq!(text, "{\"app\":\"a/b\",\"n\":1}\n");
}

#[test]
fn long_values_are_cut_to_what_a_key_can_have() {
    let scratch = Scratch::new();
    scratch.write("a.log", format!("v={}\n", "x".repeat(300)));
    let store = Recorder::new(|request, keys: &mut Vec<usize>| {
        keys.push(request.target.split('?').next().unwrap().len() - "/logs/".len());
        stored()
    });
    let target = format!("--to 's3=s3://logs/{}' --s3-endpoint {}", "{v}/".repeat(6), store.url());
    scratch.shell(&format!("{KEYS} lograil -N a.log {target}"));
    assert!(matches!(store.kept()[..], [900..=1024]), "{:?}", store.kept());
}

#[test]
fn a_multipart_upload_that_fails_is_aborted_and_begun_again() {
    let scratch = Scratch::new();
    scratch.write("a.log", numbered(0..800_000));
    let store = Recorder::new(|request, steps: &mut Vec<String>| {
        let [upload, part] = ["uploadId", "partNumber"].map(|name| parameter(request, name).unwrap_or("-"));
        steps.push(format!("{} {upload} {part}", request.method));
        let begun = format!(
            "<InitiateMultipartUploadResult xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\"><Bucket>logs</Bucket>\
             <Key>k</Key><UploadId>u{}</UploadId></InitiateMultipartUploadResult>",
            steps.len()
        );
        match steps.last().unwrap().as_str() {
            "POST - -" => reply(200, begun),
            "PUT u1 2" => failure(500, "InternalError"),
            "POST u5 -" => failure(200, "InternalError"),
            "POST u10 -" => reply(200, "<CompleteMultipartUploadResult><ETag>1</ETag></CompleteMultipartUploadResult>"),
            _ => stored(),
        }
    });
    scratch.shell(&format!("{KEYS} {} -N -o raw --compress none", ship(&store)));
    assert_eq!(
        store.kept().join(", "),
        "POST - -, PUT u1 1, PUT u1 2, DELETE u1 -, POST - -, PUT u5 1, PUT u5 2, POST u5 -, DELETE u5 -, \
         POST - -, PUT u10 1, PUT u10 2, POST u10 -"
    );
}

#[test]
fn keys_come_from_variables_before_the_profile_and_no_service_is_asked_unbidden() {
    let (scratch, store) = (Scratch::new(), noting_keys());
    let service = Recorder::new(|_, calls: &mut Vec<()>| {
        calls.push(());
        500.into()
    });
    scratch.write("a.log", "a\n");
    let services =
        format!("AWS_EC2_METADATA_SERVICE_ENDPOINT={0} AWS_CONTAINER_CREDENTIALS_FULL_URI={0}", service.url());
    scratch.run(&format!("{services} {} -N", ship(&store))).ends_with(74, "have keys or a web identity token");
    scratch.write(".aws/credentials", "[ops]\r\naws_access_key_id = filed\r\naws_secret_access_key = x\r\n");
    scratch.shell(&format!("AWS_PROFILE=ops {0} -N; AWS_PROFILE=ops {KEYS} AWS_SESSION_TOKEN=t {0} -N", ship(&store)));
    assert_eq!(store.kept(), ["filed -", "own t"]);
    assert!(service.kept().is_empty());
}

#[test]
fn credentials_of_each_service_are_renewed_before_they_expire() {
    for (variables, flag) in [
        ("AWS_ENDPOINT_URL_STS=URL AWS_ROLE_ARN=arn:r AWS_WEB_IDENTITY_TOKEN_FILE=token", ""),
        ("AWS_EC2_METADATA_SERVICE_ENDPOINT=URL", "--s3-credentials instance"),
        (
            "AWS_CONTAINER_CREDENTIALS_FULL_URI=URL/keys AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=token",
            "--s3-credentials container",
        ),
    ] {
        let service = Recorder::new(|request, grants: &mut Vec<()>| {
            let has_session = request.header("x-aws-ec2-metadata-token") == Some("session");
            let is_entitled = match request.target.as_str() {
                "/latest/api/token" if request.method == "PUT" => return reply(200, "session"),
                "/latest/meta-data/iam/security-credentials/" if has_session => return reply(200, "role"),
                "/latest/meta-data/iam/security-credentials/role" => has_session,
                "/keys" => request.header("authorization") == Some("proof"),
                _ => request.body.ends_with(b"RoleArn=arn%3Ar&RoleSessionName=lograil&WebIdentityToken=proof"),
            };
            assert!(is_entitled, "{}", request.target);
            grants.push(());
            let key = format!("key{}", grants.len());
            let expiry = Timestamp::now() + SignedDuration::from_mins(if grants.len() == 1 { 2 } else { 60 });
            let grant = [("AccessKeyId", key.as_str()), ("SecretAccessKey", "x"), ("Expiration", &expiry.to_string())];
            if request.target == "/" {
                let elements = grant.map(|(name, value)| format!("<{name}>{value}</{name}>")).concat();
                return reply(200, format!("<Credentials>{elements}<SessionToken>t</SessionToken></Credentials>"));
            }
            let members =
                grant.into_iter().chain([("Token", "t")]).map(|(name, value)| (name.to_owned(), json!(value)));
            reply(200, serde_json::Value::Object(members.collect()))
        });
        let (scratch, store) = (Scratch::new(), noting_keys());
        scratch.write("token", "proof\n");
        scratch.write("a.log", "");
        let variables = variables.replace("=URL", &format!("={}", service.url()));
        let _running = scratch.start(&format!("{variables} {} {flag} --roll-every 10ms", ship(&store)));
        for count in 1..=3 {
            scratch.append("a.log", "a\n");
            store.wait_for(count);
        }
        assert_eq!(store.kept(), ["key1 t", "key2 t", "key2 t"], "{variables}");
    }
}
