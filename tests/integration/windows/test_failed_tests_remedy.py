"""What a playbook advises when the test circuits of its window fail."""

from lab.playbooks import Ansible


def test_it_names_the_force_that_skips_the_tests_and_not_the_one_that_stops_vms(net, site, tmp_path):
    site.add_node("one")
    ends = {"uni_a": net.kytos.network.port("c"), "uni_z": net.kytos.network.port("z")}
    net.start(links=[net.ab], test_circuits=[{"name": "probe", "vlan": 4000, **ends}])
    net.kytos.set_vlans(net.ab, left=False)
    ansible = Ansible(tmp_path / "run", {"one": {"maintain_kubeconfig": site.kubeconfig}})

    outcome = ansible.run("edgeops.maintenance.maintain", maintain_window={"name": "work", "store": net.store})

    assert outcome.code and "Circuits stay moved" in outcome.output, outcome.output[-4000:]
    assert "maintain_force" not in outcome.output
    assert "edgeops.maintenance.window and its option force" in outcome.output
    net.end(force=True)
    assert net.held() == set()
