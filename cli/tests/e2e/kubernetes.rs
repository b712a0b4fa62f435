//! The metadata of pods.

use crate::support::cluster::{Cluster, cri, events, log_of, page, pod};
use crate::support::receiver::Receiver;
use crate::support::recorder::reply;
use crate::support::{Scratch, json_lines};
use serde_json::json;

const AGENT: &str = "lograil 'pods/*/*/*.log' --kubernetes=kubeconfig --node n1";

#[test]
fn a_pods_records_get_its_labels_workload_and_image_under_the_names_of_each_output() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    let web = json!({
        "labels": {"app.kubernetes.io/name": "storefront", "pod-template-hash": "5d8"},
        "annotations": {"team": "front", "note": "private"},
        "ownerReferences": [{"kind": "ReplicaSet", "name": "web-5d8", "controller": true}],
    });
    let job = json!({"creationTimestamp": "2026-01-31T10:00:05Z", "ownerReferences": [{"kind": "Job", "name": "backup-29497560"}]});
    let cluster =
        Cluster::new(&scratch, [page(&[pod("web", 1, web)], 7, "more/="), page(&[pod("job", 2, job)], 7, "")]);
    scratch.write(&log_of("web"), cri(r#"{"msg":"a","_pod":"other","_labels":{"app":"forged"}}"#));
    scratch.write(&log_of("job"), cri("b"));
    let sql = "SELECT _host, _pod, _workload, _image, _restarts, _annotations.note AS note, _labels['pod-template-hash'] AS hash FROM logs";
    let outputs = format!("{} --to file=out --to file=rows --meta on --output-sql \"{sql}\"", receiver.flag());
    scratch.shell(&format!("{AGENT} --no-follow --pod-annotation team {outputs}"));

    assert!(cluster.server.kept()[1].0.ends_with("spec.nodeName%3Dn1&limit=100&continue=more%2F%3D"));
    let resource =
        |pod: &str| receiver.records().into_iter().find(|it| it.resource["k8s.pod.name"] == pod).unwrap().resource;
    let (web, job) = (resource("web"), resource("job"));
    let expected = json!({
        "service.name": "storefront", "k8s.deployment.name": "web", "k8s.replicaset.name": "web-5d8",
        "k8s.node.name": "n1", "host.name": "n1", "k8s.container.restart_count": 3,
        "container.image.name": "registry:5000/web", "container.image.tag": "1.2",
        "k8s.pod.label.pod-template-hash": "5d8", "k8s.pod.annotation.team": "front", "k8s.pod.annotation.note": null,
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&web[key], value, "{key}"));
    assert_eq!((&job["service.name"], &job["k8s.cronjob.name"]), (&json!("backup"), &json!("backup")));
    let log = &json_lines(&scratch.read("out"))[1]["_log"];
    assert_eq!(
        (&log["workload"], &log["annotations"], &log["restarts"]),
        (&json!("web"), &json!({"team": "front"}), &json!(3))
    );
    let mut row = json_lines(&scratch.read("rows")).remove(1);
    row.as_object_mut().unwrap().remove("_log");
    let image = "registry:5000/web:1.2";
    assert_eq!(
        row,
        json!({"_host": "n1", "_pod": "web", "_workload": "web", "_image": image, "_restarts": 3, "note": "private", "hash": "5d8"})
    );
}

#[test]
fn annotations_leave_a_pod_out_or_join_its_lines() {
    let scratch = Scratch::new();
    let annotated = |name, key: &str, value| pod(name, 1, json!({"annotations": {format!("lograil/{key}"): value}}));
    let pods = [
        annotated("a", "exclude", "true"),
        annotated("b", "multiline", "^E"),
        annotated("c", "exclude", "sidecar"),
        annotated("d", "multiline", "("),
    ];
    let _cluster = Cluster::new(&scratch, [page(&pods, 1, "")]);
    ["a", "b", "c", "d"].iter().for_each(|pod| scratch.write(&log_of(pod), cri(&format!("E {pod}\n more"))));
    let ended = scratch.run(&format!("{AGENT} --no-follow --stats -o json"));
    ended.ends_with(0, "ignoring the annotation lograil/multiline of the pod shop/d");
    let messages: Vec<_> = ended.json().iter().map(|record| record["message"].clone()).collect();
    assert_eq!(json!(messages), json!(["E b\n more", "E c", " more", "E d", " more"]));
    assert_eq!(ended.stat("filtered"), 2);
}

#[test]
fn a_watch_goes_on_through_bookmarks_expiry_and_a_new_token_and_a_log_waits_for_its_pod() {
    let scratch = Scratch::new();
    let labelled = |name, version| pod(name, version, json!({"labels": {"of": name}}));
    let cluster = Cluster::new(&scratch, [page(&[], 5, "")]);
    scratch.write("pods/keep", "");
    let running = scratch.start(&format!("{AGENT} --to file=out"));
    running.says("watching the 0 pods");
    scratch.write(&log_of("new"), cri("first"));
    cluster.give(events(&[("ADDED", labelled("new", 6)), ("BOOKMARK", json!({"metadata": {"resourceVersion": "9"}}))]));
    assert_eq!(scratch.records("out", 1)[0]["_log"]["labels"], json!({"of": "new"}));

    scratch.write("token", "second");
    cluster.give(events(&[("DELETED", labelled("brief", 10)), ("ERROR", json!({"code": 410}))]));
    cluster.give(page(&[], 20, ""));
    let requests = cluster.server.kept();
    assert!(requests[2].0.ends_with("resourceVersion=9") && !requests[3].0.contains("resourceVersion"), "{requests:?}");
    assert_eq!((&*requests[0].1, &*requests[3].1), ("Bearer first", "Bearer second"));
    // Both pods are deleted by now.
    scratch.append(&log_of("new"), cri("last words"));
    scratch.records("out", 2);
    scratch.write(&log_of("brief"), cri("found late"));
    let labels: Vec<_> =
        scratch.records("out", 3).iter().map(|record| record["_log"]["labels"]["of"].clone()).collect();
    assert_eq!(json!(labels), json!(["new", "new", "brief"]));
    running.stop().success();
}

#[test]
fn an_api_that_refuses_stops_no_log_and_its_metadata_comes_once_it_answers() {
    let scratch = Scratch::new();
    let cluster = Cluster::new(&scratch, [reply(403, json!({"message": "pods is forbidden"}))]);
    scratch.write(&log_of("web"), cri("a"));
    let running = scratch.start(&format!("{AGENT} --to file=out"));
    running.says("cannot watch the pods of the node n1: HTTP 403 Forbidden: pods is forbidden");
    assert_eq!(scratch.records("out", 1)[0]["_log"]["pod"], "web");
    cluster.give(page(&[pod("web", 1, json!({"labels": {"a": "b"}}))], 1, ""));
    running.says("watching the 1 pods");
    scratch.append(&log_of("web"), cri("b"));
    assert_eq!(scratch.records("out", 2)[1]["_log"]["labels"], json!({"a": "b"}));
    running.stop().success();
}

#[test]
fn settings_that_cannot_work_are_refused_and_no_secret_is_quoted() {
    let scratch = Scratch::new();
    scratch.write("a.log", "");
    let start = "clusters: [{name: b, cluster: {server: 'https://127.0.0.1:1'}}]\ncontexts: [{name: a, context: {cluster: b}}]\n";
    scratch.write("exec", format!("{start}users: [{{name: c, user: {{exec: {{command: s3cret}}}}}}]"));
    scratch.write("broken", "token: [s3cret");
    for (flags, message) in [
        ("--kubernetes=exec", "logs in with exec"),
        ("--kubernetes=broken", "is not YAML"),
        ("--kubernetes", "KUBERNETES_SERVICE_HOST is not set"),
        ("--node n1", "it is for a pipeline with kubernetes"),
    ] {
        let ended = scratch.run(&format!("env -u KUBERNETES_SERVICE_HOST lograil -N a.log {flags}"));
        ended.ends_with(64, message);
        assert!(!ended.stderr.contains("s3cret"));
    }
}
