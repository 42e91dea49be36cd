"""What the check and the proof say is still open, with the real apt."""

DAY = 86400


def set_clock(host, seconds):
    host.write("/local/bin/date", f"#!/bin/sh\necho {seconds}\n")


def test_a_fix_is_as_old_as_its_first_offer_whatever_the_hosts_clock_says(debian):
    set_clock(debian, 100 * DAY)
    debian.repository.add("app", "2", security=True)
    debian.repository.add("lib", "2")
    first = debian.succeed("check", "all", remember=True)["open_fixes"]
    assert {fix["name"]: fix["security"] for fix in first} == {"app": True, "lib": False}
    set_clock(debian, 103 * DAY)
    debian.repository.add("app", "3", security=True)
    fix = {"name": "app", "installed": "1", "version": "3", "security": True, "age": 3 * DAY}
    assert debian.succeed("check", "security", remember=True)["open_fixes"] == [fix]
    assert debian.succeed("check", "none")["open_fixes"] is None
    set_clock(debian, DAY)
    assert [row["age"] for row in debian.succeed("check", "all")["open_fixes"]] == [0, 0]


def test_the_proof_tells_what_is_left_and_a_reboot_that_is_not_allowed(debian):
    debian.repository.add("app", "2")
    debian.repository.add("lib", "2")
    assert debian.succeed("check", exclude=["lib"])["reboot_pending"] is False
    debian.succeed("install", exclude=["lib"])
    debian.run("touch /run/reboot-required")
    for step in ("prove", "check"):
        result = debian.succeed(step, exclude=["lib"], reboot=False)
        assert ([row["name"] for row in result["open_fixes"]], result["reboot_pending"]) == (["lib"], True)
