import base64
import json
import os
import shlex
import subprocess
from urllib.parse import quote, quote_plus

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.masking import MASK, Masker
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.secret_search import secrets_in, without_secrets
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._secrets import SharedMasker
from hypothesis import given
from hypothesis import strategies as st

# Each has a core that no encoding changes, so a test can tell whether it is still there.
AWKWARD = st.builds("{}Zq7Zq7Zq7{}".format, *[st.text("a'\"\\$ &/+é<%", max_size=4).map(str.strip)] * 2)


def knowing(*secrets):
    masker = Masker()
    masker.add(*secrets)
    return masker


def b64(text):
    return base64.b64encode(text.encode()).decode()


@given(AWKWARD, st.sampled_from([str, shlex.quote, quote, quote_plus, repr, json.dumps]), st.booleans())
def test_a_secret_is_masked_in_its_usual_encodings(secret, encode, in_json):
    text = f"login {encode(secret)} refused"
    assert "Zq7" not in knowing(secret).masked(json.dumps(text) if in_json else text)


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_secret_is_masked_as_a_shell_traces_it(shell):
    secret = 'it\'s $Zq7 "so" \\ odd'
    traced = subprocess.run([shell, "-xc", ': "$0"', secret], capture_output=True, text=True).stderr
    assert "Zq7" in traced and "Zq7" not in knowing(secret).masked(traced)


@given(st.text("abc", max_size=6))
def test_a_password_is_masked_in_a_basic_login_of_any_user(user):
    left = knowing("correct-horse-battery").masked(b64(f"{user}:correct-horse-battery")).partition(MASK)
    assert left[1] and len(left[2]) <= 4


@pytest.mark.parametrize(
    "text", ["-P edge", "-Pedge", "it is 'edge'.", "ops:edge@bmc", "PASS=edge", "a\\nedge", "\x1b[0;31medge", "edge."]
)
def test_a_weak_secret_is_masked_where_it_stands_alone(text):
    assert knowing("edge").masked(text) == text.replace("edge", MASK)


@pytest.mark.parametrize("text", ["ok: [edge-1]", "edgeops.maintenance", "the ledger", "my_edge", "Pod edge/web"])
def test_a_weak_secret_is_not_masked_inside_a_name(text):
    assert knowing("edge").masked(text) == text


@pytest.mark.parametrize("secret", ["edge", "edge-site-01"])
def test_names_in_data_stay_even_if_one_is_the_password(secret):
    names = {"name": secret, "site": f"site of {secret}", "waves": [[secret, f"{secret}0"]], "nodes": {secret: {}}}
    assert knowing(secret).masked(names | {"message": secret}) == names | {"message": MASK}


def test_secrets_that_overlap_leave_nothing():
    assert knowing("first-and-second", "second-and-third").masked("a first-and-second-and-third b") == f"a {MASK} b"


def test_each_of_a_fleets_secrets_is_masked():
    masker = knowing("pw!", *(f"{number}-bmc-password" for number in range(1000)))
    assert masker.masked("host 7 has 777-bmc-password and pw!") == f"host 7 has {MASK} and {MASK}"


KEY = "-----BEGIN PRIVATE KEY-----\nZq7Zq7Zq7Zq7Zq7Zq7\n-----END PRIVATE KEY-----\n"


@pytest.mark.parametrize(
    ("value", "printed"),
    [
        ({"ansible_become_pass": "Zq7"}, "Zq7"),
        ({"ansible_password": 770077}, "770077"),
        ({"BMC_PASSWORD": "Zq7"}, "Zq7"),
        ({"K8S_AUTH_API_KEY": "Zq7"}, "Zq7"),
        ({"bmc_passwords": {"edge-1": "Zq7"}}, "Zq7"),
        ({"window": {"kytos_username": "ops", "kytos_password": "Zq7"}}, b64("ops:Zq7")),
        ({"https_proxy": "http://ops:Zq7%21@proxy:3128"}, "Zq7!"),
        ({"url": "https://shop/health?a=b&access_token=Zq7"}, "Zq7"),
        ({"headers": {"Authorization": "Bearer Zq7"}}, "Zq7"),
        ({"kubeconfig": "users:\n- name: a\n  user:\n    token: Zq7Zq7\n"}, "Zq7Zq7"),
        ({"kubeconfig": "users: - name: a user: token: Zq7Zq7 kind: Config"}, "Zq7Zq7"),
        ({"kubeconfig": {"users": [{"user": {"client-key-data": b64(KEY)}}]}}, "Zq7Zq7Zq7Zq7Zq7Zq7"),
        ({"content": json.dumps({"auths": {"quay.io": {"auth": b64("ops:Zq7")}}})}, "Zq7"),
        ({"parameters": {"Oem": {"Maker": {"Unlock": "Zq7Zq7"}}}}, "Zq7Zq7"),
    ],
)
def test_a_secret_is_found_wherever_people_put_it(value, printed):
    assert knowing(*secrets_in(value)).masked(f"it is {printed}") == f"it is {MASK}"


def test_settings_and_sentences_are_no_secrets():
    value = {"upgrade_pull_secret": "mine", "owner_key": "team", "use_token": "true", "PWD": "/srv", "ask_pass": True}
    assert list(secrets_in(value | {"msg": "Bad token: expired", "url": "ssh://git@forge/x?a=b"})) == []


def test_data_without_its_secrets_keeps_the_rest():
    given = {"image": "https://ops:Zq7@files/a.bin", "parameters": {"Oem": {"Password": "a", "Apply": "Immediate"}}}
    shown = {
        "image": f"https://ops:{MASK}@files/a.bin",
        "parameters": {"Oem": {"Password": MASK, "Apply": "Immediate"}},
    }
    assert without_secrets(given) == shown == without_secrets(shown)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_what_a_fork_learns_is_masked_by_its_parent():
    masker = SharedMasker()
    if not (child := os.fork()):
        masker.add("from-the-fork")
        os._exit(0)
    os.waitpid(child, 0)
    assert masker.masked("it is from-the-fork") == f"it is {MASK}"
