"""What ibu_info finds. A number names the public case that a test comes from."""

import base64
import contextlib
import json

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lab import openshift
from lab.crds import short_crd
from lab.openshift import AGENT, OADP, conditions, seed_labels, thing
from lab.processes import until
from lab.registry import LAYER, digest_of
from lab.single_node import NEW, OLD
from lab.tunnel import Tunnel
from lab.upgrade_driver import SEED
from lab.web import Reply, WebServer
from support import codes, shared, succeed

CPUS = {"seed_cpus": openshift.CPUS, "seed_reserved_cpus": "8,9,0-1"}
WAVE = "lca.openshift.io/apply-wave"


@pytest.fixture
def check(sno):
    def run(user="operator", **options):
        return succeed("ibu_info", kubeconfig=sno.plane.kubeconfig_for(user), **SEED | CPUS | options)

    return run


def found(result):
    return codes(result["blockers"]), codes(result["cautions"])


def manifest(kind="ConfigMap", name="site", namespace="default", **more):
    return json.dumps(thing(kind, name, namespace, **more))


def test_a_healthy_cluster_has_no_findings_even_for_the_viewer(sno, check):
    for user in ("operator", "viewer"):
        result = check(user)
        assert found(result) == ([], [])
        assert (result["stage"], result["valid_next_stages"], result["version"]) == ("Idle", ["Prep"], OLD)
    assert found(check(seed_image=None, seed_version=None)) == ([], [])
    assert sno.plane.writes() == []


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (thing("ClusterOperator", "dns", status=conditions(Available=False)), "unhealthy"),
        (thing("ClusterOperator", "dns", status=conditions(Available=True, Progressing=True)), "unhealthy"),
        (thing("ClusterOperator", "dns", status=conditions(Available=True, Degraded=True)), "unhealthy"),
        (thing("MachineConfigPool", "master", status={"machineCount": 1}), "unhealthy"),
        (thing("ClusterServiceVersion", "ptp.v1", "default", status={"phase": "Installing"}), "unhealthy"),
        (thing("DataProtectionApplication", "dpa", OADP, status=conditions(Reconciled=True)), "unhealthy"),
        (openshift.node(ready=False), "unhealthy"),
        (openshift.node(roles=("master",)), "unhealthy"),
        (openshift.node("sno2"), "not_single_node"),
        (openshift.machine_config(containers=None), "no_containers_mount"),
        (openshift.cluster_version("4.16.10"), "version_not_higher"),
        (thing("PerformanceProfile", "du", spec={"cpu": {"reserved": "0-3"}}), "cpu_mismatch"),
    ],
)
def test_what_prep_would_wait_for_or_fail_on_stops_it_before_any_write(sno, drive, check, fault, code):
    sno.add(fault)
    assert found(check()) == ([code], [])
    assert codes(drive.run("prepared", **SEED, **CPUS)["blockers"]) == [code]
    assert sno.plane.writes() == []


def test_a_certificate_request_blocks_until_it_is_approved(sno, check):
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "x")])
    request = x509.CertificateSigningRequestBuilder(subject).sign(
        ec.generate_private_key(ec.SECP256R1()), hashes.SHA256()
    )
    text = base64.b64encode(request.public_bytes(serialization.Encoding.PEM)).decode()
    spec = {"request": text, "signerName": "lab.example/signer", "usages": ["client auth"]}
    sno.add(thing("CertificateSigningRequest", "csr-1", apiVersion="certificates.k8s.io/v1", spec=spec))
    assert found(check()) == (["csr_not_approved"], [])
    path = "/apis/certificates.k8s.io/v1/certificatesigningrequests/csr-1/approval"
    sno.api.patch(path, {"status": conditions(Approved=True)})
    assert found(check()) == ([], [])


@contextlib.contextmanager
def serving(sno, api_version, kind):
    crd = short_crd(api_version, kind, namespaced=False)
    sno.plane.install_crds([crd])
    try:
        yield
    finally:
        sno.api.delete(f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{crd['metadata']['name']}")
        until(lambda: kind not in str(sno.api.get(f"/apis/{api_version}")), "the kind to go")


@pytest.mark.parametrize(
    ("api_version", "kind", "name", "status", "code"),
    [
        ("lca.openshift.io/v1", "IPConfig", "ipconfig", conditions(Idle=True), "ipconfig_busy"),
        ("sriovnetwork.openshift.io/v1", "SriovNetworkNodeState", "sno", {"syncStatus": "Succeeded"}, "unhealthy"),
    ],
)
def test_9_an_optional_kind_counts_once_it_is_served(sno, check, api_version, kind, name, status, code):
    with serving(sno, api_version, kind):
        until(lambda: found(check()) == ([code], []), "its absence to block")
        sno.add(thing(kind, name, apiVersion=api_version, status=conditions(Idle=False)))
        assert found(check()) == ([code], [])
        sno.add(thing(kind, name, apiVersion=api_version, status=status))
        assert found(check()) == ([], [])


def test_an_ip_config_that_waits_for_the_upgrade_does_not_block_it(sno, drive, check):
    def ip_config(stage):
        version = "lca.openshift.io/v1"
        sno.add(thing("IPConfig", "ipconfig", apiVersion=version, spec={"stage": stage}, status=conditions(Idle=True)))

    drive.to("prepared")
    with serving(sno, "lca.openshift.io/v1", "IPConfig"):
        until(lambda: found(check())[0] == ["ipconfig_busy"], "its absence to block")
        ip_config("Config")
        assert found(check())[0] == ["ipconfig_busy"]
        sno.agent.reconcile_ip_config()
        assert found(check())[0] == []
        ip_config("Idle")
        sno.agent.reconcile_ip_config()
        assert drive.run("upgraded")["outcome"] == "upgraded"


def test_5_a_csv_is_judged_by_its_phase_alone_and_the_agents_own_not_at_all(sno, check):
    sno.add(
        thing("ClusterServiceVersion", "ptp.v1", "default", status={"phase": "Succeeded", "reason": "Copied"}),
        thing("ClusterServiceVersion", "lifecycle-agent.v4", AGENT, status={"phase": "Installing"}),
    )
    assert found(check()) == ([], [])


def test_all_blockers_come_together_and_each_can_be_made_a_caution(sno, check):
    sno.add(openshift.node(ready=False))
    assert found(check(seed_cpus=8, seed_version="4.15.9-rc.1")) == (
        ["cpu_mismatch", "unhealthy", "version_not_higher"],
        [],
    )
    assert found(check(ignore_blockers=["unhealthy"], seed_cpus=None)) == ([], ["cpus_unchecked", "unhealthy"])


def test_one_text_in_place_of_a_list_is_not_cut_at_its_commas(sno, check):
    sno.add(*openshift.oadp())
    assert found(check("peer", oadp_yaml=openshift.backup_and_restore(), extra_manifests_yaml=manifest())) == ([], [])


def test_6_the_config_maps_are_checked_again_before_the_upgrade(sno, drive):
    sno.add(*openshift.oadp(), thing("ConfigMap", "oadp", OADP, data={"any": openshift.backup_and_restore()}))
    assert drive.run("prepared", **SEED, oadp_content=["oadp"])["outcome"] == "prepared"
    sno.add(thing("ConfigMap", "oadp", OADP, data={"any": "a: ["}))
    assert codes(drive.run("upgraded")["blockers"]) == ["invalid_manifest"]
    sno.api.delete(f"/api/v1/namespaces/{OADP}/configmaps/oadp")
    assert codes(drive.run("upgraded")["blockers"]) == ["no_config_map"]
    assert drive.requested() == ["Prep"]


def test_oadp_needs_its_operator_and_whole_pairs(sno, check):
    pair, backup = openshift.backup_and_restore(), manifest("Backup", "more", OADP)
    assert found(check(oadp_yaml=[pair])) == (["no_oadp", "no_oadp"], [])
    sno.add(*openshift.oadp())
    assert found(check(oadp_yaml=[pair])) == ([], [])
    assert found(check("viewer", oadp_yaml=[pair])) == ([], ["unchecked", "unchecked"])
    stray = manifest("Restore", "more", OADP, spec={"backupName": "other"})
    for texts in ([pair, backup], [backup, stray], [manifest()]):
        assert found(check(oadp_yaml=texts)) == (["oadp_pairs"], [])
    assert found(check(oadp_yaml=[openshift.backup_and_restore("Bad_Name")])) == (["invalid_manifest"] * 2, [])


def test_10_an_existing_backup_proves_nothing(sno, check):
    sno.add(*openshift.oadp(), thing("Backup", "apps", OADP, status={"phase": "Completed"}))
    assert found(check(oadp_yaml=[openshift.backup_and_restore()])) == ([], ["old_backup"])


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("v1/nodes/sno", ([], [])),
        (f"v1/configmaps/{OADP}/absent", (["no_labelled_object"], [])),
        ("nonsense", (["invalid_manifest"], [])),
        ("v1/secrets/default/unreadable", ([], ["unchecked"])),
    ],
)
def test_the_objects_that_a_backup_labels_must_exist(sno, check, entry, expected):
    sno.add(*openshift.oadp())
    backup = manifest("Backup", "b", OADP, metadata={"annotations": {"lca.openshift.io/apply-label": entry}})
    assert found(check(oadp_yaml=[backup, manifest("Restore", "b", OADP, spec={"backupName": "b"})])) == expected


@pytest.mark.parametrize(
    "name", ["OadpCm", "PlatformBackupRestore", "PlatformBackupRestoreLvms", "PlatformBackupRestoreWithIBGU"]
)
def test_upstreams_oadp_content_lacks_only_the_klusterlet_here(sno, check, name):
    sno.add(*openshift.oadp())
    result = check(oadp_yaml=[shared(f"samples/ibu/{name}.yaml").read_text()])
    assert set(codes(result["blockers"])) == (set() if "Lvms" in name else {"no_labelled_object"})


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("98_varlibcontainers_as_partition", openshift.CONTAINERS),
        ("ostree-var-lib-containers-machineconfig", "/sysroot/containers"),
    ],
)
def test_upstreams_mounts_pass_on_the_node_and_not_as_extra_manifests(sno, check, registry, name, source):
    text = shared(f"samples/ibu/{name}.yaml").read_text()
    sno.add(yaml.safe_load(text) | {"metadata": {"name": "rendered-master"}})
    image = registry.push("public/mount", seed_labels(NEW, container_storage_mountpoint_target=source))
    result = check(extra_manifests_yaml=[text], seed_image=image, check_seed=True, registry_ca_cert=registry.ca)
    assert found(result) == (["forbidden_manifest"], [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (manifest(namespace=AGENT), ([], [])),
        (manifest(namespace=AGENT, data={"bad key": ""}), ([], ["doubtful_manifest"])),
        (manifest(namespace="absent"), ([], ["doubtful_manifest"])),
        (manifest(apiVersion="../new.example/v1"), ([], ["doubtful_manifest"])),
        (manifest("Namespace", "new", "") + "\n---\n" + manifest(namespace="new"), ([], ["unchecked"])),
        (manifest("Subscription"), (["forbidden_manifest"], [])),
        (manifest(namespace=AGENT, metadata={"annotations": {WAVE: "soon"}}), (["invalid_wave"], [])),
        ("kind: ConfigMap\nmetadata: 7", (["invalid_manifest"], [])),
        ("password: hunter2: [", (["invalid_manifest"], [])),
        ("- a list", (["invalid_manifest"], [])),
    ],
)
def test_extra_manifests_get_the_agents_errors_and_warnings(sno, check, text, expected):
    result = check(extra_manifests_yaml=[text])
    assert found(result) == expected
    assert "hunter2" not in json.dumps(result)
    assert sno.plane.writes() == []


def test_upstreams_extra_manifests_only_need_their_operator(check):
    text = shared("samples/ibu/extra-manifests-sriov.yaml").read_text()
    assert found(check(extra_manifests_yaml=[text])) == ([], ["doubtful_manifest"] * 2)


@pytest.mark.parametrize(("count", "expected"), [(9, []), (10, ["many_waves"])])
def test_17_ten_waves_are_a_caution(check, count, expected):
    texts = [manifest(name=f"m{n}", namespace=AGENT, metadata={"annotations": {WAVE: str(n)}}) for n in range(count)]
    assert found(check(extra_manifests_yaml=texts)) == ([], expected)


def test_the_manifest_count_is_that_of_the_inform_policies_for_the_new_release(sno, check):
    def policy(name, action, versions, annotations):
        labelled = [{"metadata": {"labels": {"lca.openshift.io/target-ocp-version": v}}} for v in versions]
        inner = {"objectDefinition": {"spec": {"object-templates": [{"objectDefinition": o} for o in labelled]}}}
        spec = {"remediationAction": action, "policy-templates": [inner]}
        return thing("Policy", name, "default", {"annotations": annotations}, spec=spec)

    ztp = {"ran.openshift.io/ztp-deploy-wave": "1"}
    sno.add(
        policy("a", "inform", ["4.16", NEW, "4.17"], ztp),
        policy("b", "enforce", [NEW], ztp),
        policy("c", "inform", [NEW], {}),
    )
    assert found(check(manifest_count=2)) == ([], [])
    assert found(check(manifest_count=3)) == (["manifest_count"], [])


def test_22_the_pull_secret_must_be_where_the_agent_reads_it(sno, check):
    for wrong in ({"namespace": "default"}, {"key": "config.json"}):
        sno.add(openshift.pull_secret("seed", '{"auths": {}}', **wrong))
        assert found(check(pull_secret="seed")) == (["no_pull_secret"], [])
    sno.add(openshift.pull_secret("seed", '{"auths": {}}'))
    assert found(check(pull_secret="seed")) == ([], [])
    assert found(check("viewer", pull_secret="seed")) == ([], ["unchecked"])


def test_a_window_must_be_stored_outside_the_cluster(sno, check, hub, tmp_path):
    alias = sno.plane.kubeconfig_for("viewer", sno.plane.url.replace("127.0.0.1", "localhost"))
    for inside in ({}, {"store_kubeconfig": alias}):
        assert found(check(window={"name": "night", **inside})) == (["window_in_cluster"], [])
    for outside in ({"store": tmp_path}, {"store_kubeconfig": hub.kubeconfig}):
        assert found(check(window={"name": "night", **outside})) == ([], [])


@pytest.fixture
def check_image(check, registry):
    def run(image, **options):
        result = check(**{"seed_image": image, "check_seed": True, "registry_ca_cert": registry.ca} | options)
        assert registry.login not in json.dumps(result)
        return found(result)

    return run


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (seed_labels(NEW), []),
        (seed_labels(NEW, additionalTrustBundle=None, container_storage_mountpoint_target=""), []),
        (seed_labels("4.16.4"), ["seed_version"]),
        (seed_labels(NEW, "3"), ["seed_format"]),
        ({}, ["seed_format"]),
        (seed_labels(NEW, has_proxy=True, has_fips=True), ["seed_mismatch"] * 2),
        (
            seed_labels(NEW, additionalTrustBundle={"hasUserCaBundle": True, "proxyConfigmapName": "ca"}),
            ["seed_mismatch"] * 2,
        ),
        (seed_labels(NEW, container_storage_mountpoint_target="/dev/sdb"), ["seed_mismatch"]),
    ],
)
def test_the_seeds_labels_are_compared_with_the_cluster(registry, check_image, labels, expected):
    assert check_image(registry.push("public/seed", labels)) == (expected, [])


def test_the_clusters_proxy_fips_and_trust_bundle_need_a_seed_that_has_them(sno, registry, check_image):
    proxy = thing("Proxy", "cluster", spec={"noProxy": ".example", "trustedCA": {"name": "ca"}})
    trust = thing("ConfigMap", "user-ca-bundle", "openshift-config", data={"ca-bundle.crt": "a certificate"})
    sno.add(proxy, openshift.machine_config(fips=True), trust)
    assert check_image(registry.push("public/seed", seed_labels(NEW))) == (["seed_mismatch"] * 4, [])
    bundle = {"hasUserCaBundle": True, "proxyConfigmapName": "ca"}
    fitting = seed_labels(NEW, has_proxy=True, has_fips=True, additionalTrustBundle=bundle)
    assert check_image(registry.push("public/seed", fitting)) == ([], [])


def test_an_empty_trust_bundle_counts_as_none(sno, registry, check_image):
    proxy = thing("Proxy", "cluster", spec={"trustedCA": {"name": "user-ca-bundle"}})
    sno.add(proxy, thing("ConfigMap", "user-ca-bundle", "openshift-config", data={"ca-bundle.crt": ""}))
    labels = seed_labels(NEW, additionalTrustBundle={"hasUserCaBundle": False, "proxyConfigmapName": ""})
    assert check_image(registry.push("public/seed", labels)) == ([], [])


@pytest.mark.parametrize("style", ["oci", "docker"])
def test_a_manifest_list_gives_the_nodes_architecture_and_no_layer_is_pulled(registry, check_image, style):
    image = registry.push_list("public/list", {"arm64": seed_labels(NEW), "amd64": seed_labels("4.16.4")}, style)
    assert check_image(image) == (["seed_version"], [])
    pulls = [line for line in registry.server.log.read_text().splitlines() if "GET /v2/public/list/blobs/" in line]
    assert pulls
    assert not [line for line in pulls if digest_of(LAYER) in line]
    assert check_image(registry.push_list("public/arm", {"arm64": seed_labels(NEW)}, style)) == (["no_seed_image"], [])


def test_a_private_seed_is_read_with_the_secret_that_the_node_would_use(sno, registry, check_image):
    image = registry.push("private/seed", seed_labels("4.16.4"))
    assert check_image(image) == ([], ["seed_unchecked"])
    assert check_image(image, pull_secret_json=registry.pull_secret) == (["seed_version"], [])
    sno.add(
        openshift.pull_secret("pull-secret", registry.pull_secret, "openshift-config"),
        openshift.pull_secret("wrong", registry.pull_secret.replace(registry.login, "YTpi")),
    )
    assert check_image(image) == (["seed_version"], [])
    assert check_image(image, pull_secret="wrong") == (["seed_denied"], [])
    assert check_image(image.replace("latest", "absent")) == (["no_seed_image"], [])


def test_a_registry_that_we_cannot_reach_or_trust_is_a_caution(registry, check_image):
    image = registry.push("public/seed", seed_labels("4.16.4"))
    assert check_image(SEED["seed_image"]) == ([], ["seed_unchecked"])
    assert check_image(image, registry_ca_cert=None) == ([], ["seed_unchecked"])
    assert check_image(image, registry_ca_cert=None, registry_validate_certs=False) == (["seed_version"], [])


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_the_proxy_before_a_registry_gets_the_login_in_its_address(sno, registry, check_image, monkeypatch, scheme):
    config = json.dumps({"config": {"Labels": seed_labels("4.16.4")}}).encode()
    manifest = {"config": {"digest": digest_of(config)}}
    pair = registry.authority.issue("front", host="registry.invalid")
    front = WebServer(lambda request: Reply(200, config if "/blobs/" in request.path else manifest), pair)
    host = front.url.removeprefix("https://")
    try:
        with Tunnel(int(host.rpartition(":")[2]), "ops:p@ss word") as tunnel:
            monkeypatch.setenv("https_proxy", f"{scheme}ops:p%40ss%20word@{tunnel.address}")
            monkeypatch.setenv("no_proxy", "")
            assert check_image("registry.invalid/seed:1") == (["seed_version"], [])
            assert tunnel.opened
    finally:
        front.stop()


def test_basic_authentication_works_and_redirected_storage_gets_no_login(registry, check_image):
    config = json.dumps({"config": {"Labels": seed_labels("4.16.4")}}).encode()
    sent_to_storage = []

    def answer(request):
        if request.headers.get("Authorization") != "Basic YTpi":
            return Reply(401, {}, {"WWW-Authenticate": 'Basic realm="lab"'})
        if "/blobs/" in request.path:
            return Reply(307, None, {"Location": f"{storage.url}/blob"})
        return Reply(200, {"config": {"digest": digest_of(config)}})

    storage = WebServer(lambda request: sent_to_storage.append(request) or Reply(200, config), registry.pair)
    front = WebServer(answer, registry.pair)
    host = front.url.removeprefix("https://")
    try:
        login = {"auths": {f"https://{host}/v2/": {"username": "a", "password": "b"}}}
        assert check_image(f"{host}/seed:1", pull_secret_json=login) == (["seed_version"], [])
    finally:
        front.stop()
        storage.stop()
    assert [request.headers.get("Authorization") for request in sent_to_storage] == [None]
