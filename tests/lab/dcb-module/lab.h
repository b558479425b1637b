/* SPDX-License-Identifier: GPL-2.0 */
/* This is put before every file of the module, mlx5's own included. */
#include <linux/ethtool.h>
#include <linux/netdevice.h>
#include <net/dcbnl.h>

#define COUNTERS 16

struct lab_port {
	struct net_device *dev;
	char driver[32];
	struct ethtool_ops ethtool;
	struct delayed_work retrain;
	void *mlx5;
	/* What ice and bnxt keep. */
	struct ieee_pfc pfc;
	struct ieee_ets ets;
	bool has_ets;
	u8 dcbx, dscp_priority[64];
	u64 mapped_dscps;
	char counter_names[COUNTERS][ETH_GSTRING_LEN];
	u64 counters[COUNTERS];
	int counter_count;
};

struct lab_port *lab_port(const struct net_device *dev);
int lab_count_write(struct lab_port *port);
void lab_bounce(struct lab_port *port);
void lab_reopen(struct lab_port *port);

void lab_start_mlx5(struct lab_port *port);
int lab_show_mlx5(struct lab_port *port, char *page);
void lab_start_ice(struct lab_port *port);
void lab_start_bnxt(struct lab_port *port);

/* The NIC's own private data is virtio's. */
#define netdev_priv(dev) (lab_port(dev)->mlx5)
