import json
import subprocess

import pytest
from ansible.errors import AnsibleError, AnsibleParserError
from ansible.inventory.data import InventoryData
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.loader import inventory_loader

from lab import manifests
from lab.api import path_of
from lab.awx import cluster_credential
from lab.control_plane import ControlPlane
from lab.crds import short_crd
from lab.demo_site import bmcs_of
from lab.playbooks import BIN, Ansible
from lab.processes import free_port
from support import succeed

PLUGIN = "edgeops.maintenance.nodes"
METAL3 = "metal3.io/v1alpha1"


@pytest.fixture
def source(tmp_path):
    def write(**options):
        (tmp_path / "lab.nodes.yml").write_text(json.dumps({"plugin": PLUGIN, **options}))
        return str(tmp_path / "lab.nodes.yml")

    return write


@pytest.fixture
def read(source):
    def parse(inventory=None, **options):
        inventory = inventory or InventoryData()
        inventory_loader.get(PLUGIN).parse(inventory, DataLoader(), source(**options))
        return inventory

    return parse


@pytest.fixture
def viewer(site):
    return site.plane.kubeconfig_for("viewer")


@pytest.fixture
def add_machine(site):
    site.plane.install_crds([short_crd(METAL3, "BareMetalHost")])

    def add(name, address, hardware=None, namespace="default", **bmc):
        spec = {"bmc": {"address": address, "credentialsName": "bmc-login", **bmc}}
        return site.api.create(
            manifests.manifest(METAL3, "BareMetalHost", name, namespace, spec=spec, status={"hardware": hardware or {}})
        )

    yield add
    for namespace in ("default", "kube-system"):
        site.api.delete(path_of(METAL3, "BareMetalHost", None, namespace))


def add_node(site, name, provider="", address="192.0.2.1", labels=None):
    node = manifests.node(name, labels=labels)
    node["spec"]["providerID"] = provider
    node["status"]["addresses"] = [{"type": "Hostname", "address": name}, {"type": "InternalIP", "address": address}]
    site.api.create(node)


def groups(inventory):
    return {name: sorted(h.name for h in group.hosts) for name, group in inventory.groups.items() if group.hosts}


def test_groups_by_role_zone_and_state_with_the_read_only_account(site, viewer, read):
    site.two_and_a_witness()
    add_node(site, "w1", labels={"topology.kubernetes.io/zone": "hall-1", "rack": "r7"})
    succeed("node_maintenance", kubeconfig=site.kubeconfig, name="w1", id="CHG-1")
    site.plane.forget_requests()

    inventory = read(kubeconfig=viewer)

    assert groups(inventory) == {
        "role_management": ["node-a", "node-b"],
        "role_witness": ["witness"],
        "role_worker": ["w1"],
        "zone_hall_1": ["w1"],
        "maintenance_in_service": ["node-a", "node-b", "witness"],
        "maintenance_drained": ["w1"],
    }
    variables = inventory.hosts["w1"].vars
    assert (variables["ansible_host"], variables["edgeops_node"]["id"]) == ("192.0.2.1", "CHG-1")
    assert site.plane.writes() == []
    assert list(read(kubeconfig=viewer, label_selector="rack=r7").hosts) == ["w1"]


def test_each_node_has_its_versions(site, viewer, read):
    add_node(site, "old")
    add_node(site, "silent")
    info = {"kubeletVersion": "v1.33.4+k3s1", "kernelVersion": "6.1.0-41-amd64", "osImage": "Debian GNU/Linux 12"}
    site.api.patch("/api/v1/nodes/old/status", {"status": {"nodeInfo": info}})

    inventory = read(kubeconfig=viewer, strict=True, groups={"k3s": "'+k3s' in edgeops_node.kubelet_version"})

    node = inventory.hosts["old"].vars["edgeops_node"]
    assert [node["kubelet_version"], node["kernel_version"], node["os_image"]] == list(info.values())
    assert groups(inventory)["k3s"] == ["old"]


def test_the_same_node_name_in_two_clusters(site, viewer, read, tmp_path):
    site.add_node("n1")
    with ControlPlane(tmp_path / "south", workloads=False) as south:
        south.api.create(manifests.node("n1", "management"))
        relative = south.kubeconfig.removeprefix(f"{tmp_path}/")
        clusters = [{"name": "north", "context": "lab"}, {"name": "south:2", "kubeconfig": relative}]
        inventory = read(kubeconfig=viewer, clusters=clusters)
        with pytest.raises(AnsibleParserError, match="both be the host n1"):
            read(kubeconfig=viewer, clusters=[cluster | {"prefix": ""} for cluster in clusters])
        with pytest.raises(AnsibleParserError, match="both be the host n1"):
            read(read(kubeconfig=viewer), kubeconfig=south.kubeconfig)
    wanted = ("maintain_node", "maintain_site", "maintain_kubeconfig", "maintain_context")
    assert {name: [host.vars.get(key) for key in wanted] for name, host in inventory.hosts.items()} == {
        "north_n1": ["n1", "north", viewer, "lab"],
        "south_2_n1": ["n1", "south:2", south.kubeconfig, None],
    }
    assert groups(inventory)["cluster_south_2"] == groups(inventory)["role_management"] == ["south_2_n1"]


def test_a_cluster_that_does_not_answer_fails_all_or_is_left_out(site, viewer, read):
    site.add_node("n1")
    silent = site.plane.kubeconfig_for("viewer", f"https://127.0.0.1:{free_port()}")
    clusters = [{"name": "up", "kubeconfig": viewer}, {"name": "down", "kubeconfig": silent}]
    inventory = InventoryData()
    with pytest.raises(AnsibleParserError, match="Cluster down: Cannot reach"):
        read(inventory, clusters=clusters)
    assert not inventory.hosts
    assert list(read(clusters=clusters, skip_unreachable=True).hosts) == ["up_n1"]
    with pytest.raises(AnsibleParserError, match="403"):
        read(kubeconfig=site.plane.kubeconfig_for("nobody"), skip_unreachable=True)


def test_two_clusters_never_share_a_group(site, viewer, read):
    site.add_node("n1")
    first, second = ({"name": name, "context": "lab"} for name in ("hall-1", "hall.1"))
    with pytest.raises(AnsibleParserError, match="both be the group cluster_hall_1"):
        read(kubeconfig=viewer, clusters=[first, second])
    with pytest.raises(AnsibleParserError, match="both be the group cluster_hall_1"):
        read(read(kubeconfig=viewer, clusters=[first]), kubeconfig=viewer, clusters=[second])


def test_an_expression_that_fails_at_a_later_host_leaves_no_part_of_the_cluster(site, viewer, read):
    add_node(site, "w1", labels={"rack": "r7"})
    add_node(site, "w2")
    inventory = InventoryData()
    inventory.add_host("bastion", inventory.add_group("bastions"))
    with pytest.raises(AnsibleError, match="w2"):
        read(inventory, kubeconfig=viewer, strict=True, keyed_groups=[{"key": "edgeops_node.labels.rack"}])
    assert (list(inventory.hosts), groups(inventory)) == (["bastion"], {"bastions": ["bastion"]})


def test_the_credential_of_awx_names_the_cluster_and_stays_out_of_the_inventory(site, read, monkeypatch):
    site.add_node("n1")
    for name, value in cluster_credential(site.plane).items():
        monkeypatch.setenv(name, value)
    variables = read().hosts["n1"].vars
    assert "maintain_kubeconfig" not in variables and site.plane.tokens["operator"] not in str(variables)


def test_a_bmc_is_taken_only_from_the_machine_that_is_provably_the_nodes(site, viewer, read, add_machine):
    def hardware(hostname, address):
        return {"hostname": hostname, "nics": [{"ip": address}]}

    add_node(site, "capi", "metal3://default/m1/machine-1")
    add_machine("m1", "ipmi://bmc1.invalid")
    add_node(site, "openshift", "baremetalhost:///default/m2/0000")
    add_machine("m2", "redfish://bmc2.invalid", disableCertificateVerification=True)
    add_node(site, "by-uid", "metal3://" + add_machine("m3", "ipmi://bmc3.invalid")["metadata"]["uid"])
    add_node(site, "inspected", address="192.0.2.4")
    add_machine("m4", "ipmi://bmc4.invalid", hardware("inspected.example.org", "192.0.2.4"))
    add_node(site, "namesake", address="192.0.2.5")
    add_machine("namesake", "ipmi://of-a-spoke.invalid", hardware("namesake", "198.51.100.5"))
    add_node(site, "twice", address="192.0.2.6")
    add_machine("m6", "ipmi://bmc6.invalid", hardware("twice", "192.0.2.6"))
    add_machine("m6", "ipmi://other.invalid", hardware("twice", "192.0.2.6"), "kube-system")
    add_node(site, "with-login", "metal3://default/m7/machine-7")
    add_machine("m7", "ipmi://root:hunter2@bmc7.invalid")

    def bmcs(**options):
        hosts = read(kubeconfig=viewer, **options).hosts.values()
        return {host.name: host.vars["maintain_bmc"] for host in hosts if "maintain_bmc" in host.vars}

    assert bmcs() == {
        "capi": {"address": "ipmi://bmc1.invalid"},
        "openshift": {"address": "redfish://bmc2.invalid", "validate_certs": False},
        "by-uid": {"address": "ipmi://bmc3.invalid"},
        "inspected": {"address": "ipmi://bmc4.invalid"},
    }
    assert bmcs(metal3_namespace="default")["twice"] == {"address": "ipmi://bmc6.invalid"}
    assert bmcs(metal3=False) == {}
    assert not [request for request in site.plane.requests() if "secrets" in request["requestURI"]]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"kubeconfg": "x"}, "unknown option kubeconfg. The nearest is kubeconfig"),
        ({"kubeconfig": {"users": [{"user": {"token": "hunter2"}}]}}, "must be a plain path"),
        ({"kubeconfig": "absent"}, "does not exist"),
        ({"clusters": []}, "takes 1 to 10000"),
        ({"clusters": ["north"]}, "Entry 1 of clusters has no name"),
        ({"clusters": [{"name": 7}]}, "not text"),
        ({"clusters": [{"name": "a"}, {"name": "a"}]}, "Entry 2 of clusters repeats"),
        ({"clusters": [{"name": "a", "contxt": "b"}]}, "The nearest is context"),
        ({"clusters": [{"name": "a"}], "context": "b"}, "Move it"),
        ({"timeout": 0}, "1 or more"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(read, options, said):
    with pytest.raises(AnsibleParserError, match=said) as refusal:
        read(**options)
    assert "hunter2" not in str(refusal.value)


def test_constructed_groups_and_variables_and_text_that_stays_text(site, viewer, source, tmp_path):
    add_node(site, "w1", labels={"rack": "r7"})
    add_node(site, "w2")
    succeed("node_maintenance", kubeconfig=site.kubeconfig, name="w1", reason="{{ 6 * 7 }}")
    ansible = Ansible(tmp_path, {"w1": {"ansible_host": "w1.invalid"}})
    file = source(
        kubeconfig=viewer,
        compose={"why": "edgeops_node.reason"},
        groups={"out": "edgeops_node.cordoned"},
        keyed_groups=[{"key": "edgeops_node.labels.rack", "prefix": "rack"}],
    )
    shown = "msg='{{ why }} at {{ ansible_host }}'"
    command = [BIN / "ansible", "-i", ansible.inventory, "-i", file, "out:&rack_r7", "-m", "debug", "-a", shown]
    done = subprocess.run(command, env=ansible.env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.stdout.count('"msg"') == done.stdout.count("{{ 6 * 7 }} at w1.invalid") == 1, done.stdout + done.stderr


def test_maintain_reboots_a_node_from_this_inventory_as_it_is(site, source, add_machine, tmp_path):
    add_node(site, "n1", "metal3://default/m1/machine-1")
    add_node(site, "n2")
    with bmcs_of(site) as bmcs:
        add_machine("m1", bmcs["n1"].url.replace("https", "redfish") + "/redfish/v1/Systems/1")
        file = source(clusters=[{"name": "lab"}], kubeconfig=site.kubeconfig, bmc_ca_cert=bmcs["n1"].options["ca_cert"])
        login = {f"edgeops_bmc_{key}": bmcs["n1"].options[key] for key in ("username", "password")}
        variables = {"maintain_hosts": "lab_n1", "maintain_action": "reboot", "maintain_lockdown": False, **login}
        Ansible(tmp_path).run("edgeops.maintenance.maintain", "-i", file, **variables).succeeded()
    assert (bmcs["n1"].resets, bmcs["n2"].resets) == (["GracefulRestart"], [])
