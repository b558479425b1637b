"""Names for test hosts, which OpenSSH reaches through each one's own sshd and no network."""

from lab.host import local

COMMON = """
Host *
    ProxyCommand false
    IdentityFile {folder}/key
    IdentitiesOnly yes
    UserKnownHostsFile {folder}/known_hosts
    GlobalKnownHostsFile /dev/null
    KexAlgorithms curve25519-sha256
    User root
"""


class Ssh:
    def __init__(self, folder):
        self.folder, self.config = folder, folder / "ssh_config"
        local("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
        self.public_key = (folder / "key.pub").read_text()
        self.config.write_text(COMMON.format(folder=folder))

    def route(self, name, command):
        self.config.write_text(f"Host {name}\n    ProxyCommand {command}\n{self.config.read_text()}")

    def trust(self, name, key):
        with open(self.folder / "known_hosts", "a") as known:
            print(name, key.strip(), file=known)

    def add(self, name, host, is_known=True, sshd_options=""):
        host.write("/root/.ssh/authorized_keys", self.public_key)
        host.sh("mkdir -p /run/sshd")
        self.route(name, f"{' '.join(host.entry())} /usr/sbin/sshd -i {sshd_options}")
        if is_known:
            self.trust(name, host.sh("cat /etc/ssh/ssh_host_ed25519_key.pub"))
        return host
