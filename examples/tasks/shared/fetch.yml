---
# Brings kubernetes_file to the host, and checks it against the file kubernetes_sums from the same source.
- name: Fetch and check one file
  vars:
    kubernetes_remote: "{{ kubernetes_source is match('https?://') }}"
    kubernetes_folder: "{{ kubernetes_source.rstrip('/') }}/{{ kubernetes_release | urlencode if kubernetes_remote | bool else kubernetes_release }}"
    kubernetes_copy: "{{ kubernetes_staged }}/{{ kubernetes_file | basename }}"
    kubernetes_sums_copy: "{{ kubernetes_staged }}/{{ kubernetes_sums | basename }}"
    # A line is a checksum and a file's name, or only a checksum.
    kubernetes_line: "[0-9a-f]{64}( +[*]?{{ kubernetes_file | basename | regex_escape }})? *$"
    kubernetes_lines: "{{ (kubernetes_listed.content | b64decode).splitlines() | select('search', kubernetes_line) }}"
    kubernetes_sum: "{{ kubernetes_lines[0] | regex_search('[0-9a-f]{64}') }}"
  block:
    - name: Download the checksums
      ansible.builtin.get_url:
        url: "{{ kubernetes_folder }}/{{ kubernetes_sums }}"
        dest: "{{ kubernetes_sums_copy }}"
        force: true
        mode: "0600"
      when: kubernetes_remote | bool

    - name: Copy the checksums
      ansible.builtin.copy:
        src: "{{ kubernetes_folder }}/{{ kubernetes_sums }}"
        dest: "{{ kubernetes_sums_copy }}"
        mode: "0600"
      when: not kubernetes_remote | bool

    - name: Read the checksums
      ansible.builtin.slurp:
        src: "{{ kubernetes_sums_copy }}"
      register: kubernetes_listed

    - name: Check that the file has a checksum
      ansible.builtin.assert:
        that: kubernetes_lines | length == 1
        fail_msg: "{{ kubernetes_sums }} must have one checksum for {{ kubernetes_file }}. Check the file's name."
        quiet: true

    - name: Download the file
      ansible.builtin.get_url:
        url: "{{ kubernetes_folder }}/{{ kubernetes_file }}"
        dest: "{{ kubernetes_copy }}"
        checksum: sha256:{{ kubernetes_sum }}
        mode: "0700"
      when: kubernetes_remote | bool

    - name: Copy the file
      ansible.builtin.copy:
        src: "{{ kubernetes_folder }}/{{ kubernetes_file }}"
        dest: "{{ kubernetes_copy }}"
        mode: "0700"
      when: not kubernetes_remote | bool

    - name: Compute the checksum of the copy
      ansible.builtin.stat:
        path: "{{ kubernetes_copy }}"
        checksum_algorithm: sha256
      register: kubernetes_copied
      when: not kubernetes_remote | bool

    - name: Compare the checksums
      ansible.builtin.assert:
        that: kubernetes_copied.stat.checksum == kubernetes_sum
        fail_msg: "{{ kubernetes_file }} does not match its checksum in {{ kubernetes_sums }}. Download both again."
        quiet: true
      when: not kubernetes_remote | bool
