# Crabfleet in a Debian VM on a Mac. In a clone:
#
#   limactl start --name crabfleet --set ".mounts[0].location = \"$PWD\"" deploy/lima.yaml
#   limactl autostart enable crabfleet
#
# docs/operations.md has the rest.

minimumLimaVersion: 2.0.0
base: template:_images/debian-13

cpus: 4
memory: 8GiB
containerd:
  system: false
  user: false

# The VM sees nothing else of the Mac.
mounts:
- location: "~/crabfleet"
  mountPoint: /mnt/crabfleet
  writable: false

provision:
- mode: system
  # Lima runs this at every boot.
  script: |
    #!/bin/sh
    set -eu
    systemctl is-enabled --quiet crabfleet.service && exit 0
    export DEBIAN_FRONTEND=noninteractive
    apt-get update
    apt-get install --yes bubblewrap git git-lfs python3
    sh /mnt/crabfleet/deploy/install.sh
    systemctl enable --now crabfleet.service

probes:
- description: Crabfleet to be ready
  script: |
    #!/bin/sh
    timeout 600 sh -c 'until curl --fail --silent http://127.0.0.1:8400/readyz; do sleep 2; done'
  hint: In the VM, read /var/log/cloud-init-output.log and `sudo journalctl -u crabfleet`.

message: |
  Crabfleet is at http://127.0.0.1:8400. For the sign-in link, run:

    limactl shell {{.Name}} sudo crabfleet-server link
