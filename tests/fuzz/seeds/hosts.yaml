all:
  children:
    gpus:
      hosts:
        gpu[01:04]:
        node: {ansible_host: 10.0.0.9}
