"""audit.html in a real browser."""

import json
import re
import subprocess

from ansible_collections.edgeops.maintenance.plugins.module_utils._patching.inspection import Inspection
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.audit import Answers, row_of
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.audit_files import AuditFolder

from support import debian_program

# The page runs no script but its own, so it is driven from around its frame.
TYPIST = """<iframe src="audit.html"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document;
  document.querySelector("pre").textContent = JSON.stringify(%s.map(([words, state]) => {
    page.getElementById("words").value = words;
    page.getElementById("state").value = state;
    page.getElementById(state ? "state" : "words").dispatchEvent(new Event("input"));
    return [...page.querySelectorAll(".host")].filter(host => host.offsetHeight).length;
  }));
};
</script>"""


def row(number):
    advisory = {"id": "LAB-1", "severity": "low", "issued": "", "cves": ["CVE-2030-0001"]}
    fix = {"name": "openssl", "installed": "1", "version": "2", "security": True, "age": 0, "state": "missing"}
    fixes = [fix | {"reason": "", "advisories": [advisory]}] if number % 10 == 0 else []
    installed = [{"name": "openssl", "old": "0", "new": "1"}]
    history = [{"id": "CHG-1", "by": "ada", "age": 9, "result": "passed", "why": "", "packages": installed}]
    said = Inspection(kernel="6.1", reboot_pending=number < 3, fixes=fixes, history=history)
    return row_of(f"till-{number}", "Oslo" if number < 100 else "Riga", Answers("security", said, time=1e9), None)


def test_the_filter_finds_hosts_among_500(tmp_path):
    debian_program("chromium", "chromium")
    AuditFolder(str(tmp_path), "a").write([row(number) for number in range(500)], "ada")
    typed = {("cve-2030-0001", ""): 50, ("OpenSSL oslo", ""): 10, ("", "reboot"): 3, ("riga", "current"): 360}
    typed |= {("nothing", ""): 0, ("", ""): 500}
    (tmp_path / "typist.html").write_text(TYPIST % json.dumps(list(typed)))
    # Its sandbox cannot start as root. No name resolves, so the browser's own services reach nothing.
    confined = ["--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path}/profile"]
    command = ["chromium", "--headless", *confined, "--allow-file-access-from-files", "--dump-dom"]
    shown = subprocess.run([*command, f"file://{tmp_path}/typist.html"], capture_output=True, text=True, timeout=300)
    assert re.findall(r"<pre>\[(.*)\]</pre>", shown.stdout) == [",".join(map(str, typed.values()))], shown.stderr
