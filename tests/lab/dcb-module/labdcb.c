// SPDX-License-Identifier: GPL-2.0
/*
 * Gives every virtual Ethernet NIC the DCB behaviour of an mlx5 port, so that
 * the kernel's own DCB netlink code answers. Writes and link bounces are
 * counted in /sys/module/labdcb/parameters.
 */
#include <linux/module.h>
#include <linux/netdevice.h>
#include <net/dcbnl.h>

static int writes, bounces, refuse_ifindex;
module_param(writes, int, 0644);
module_param(bounces, int, 0644);
/* The NIC with this index fails every write, as a broken one would. */
module_param(refuse_ifindex, int, 0644);

#define PORTS 256
static struct port {
	struct ieee_pfc pfc;
	struct ieee_ets ets;
	u8 dcbx;
} ports[PORTS];

static struct port *port(struct net_device *dev)
{
	return &ports[dev->ifindex % PORTS];
}

static int count_write(struct net_device *dev)
{
	writes++;
	return dev->ifindex == refuse_ifindex ? -EINVAL : 0;
}

static int get_pfc(struct net_device *dev, struct ieee_pfc *pfc)
{
	/* Pause counters move on a live port. */
	port(dev)->pfc.requests[3]++;
	*pfc = port(dev)->pfc;
	return 0;
}

static int set_pfc(struct net_device *dev, struct ieee_pfc *pfc)
{
	struct port *p = port(dev);

	if (count_write(dev))
		return -EINVAL;
	if (p->pfc.pfc_en != pfc->pfc_en)
		bounces++;
	p->pfc.pfc_en = pfc->pfc_en;
	if (pfc->delay && pfc->delay < 1000)
		p->pfc.delay = pfc->delay;
	return 0;
}

static int get_ets(struct net_device *dev, struct ieee_ets *ets)
{
	*ets = port(dev)->ets;
	return 0;
}

static int set_ets(struct net_device *dev, struct ieee_ets *ets)
{
	struct port *p = port(dev);
	int i, total = 0, shared = 0;

	if (count_write(dev))
		return -EINVAL;
	for (i = 0; i < 8; i++) {
		if (ets->prio_tc[i] > 7)
			return -EINVAL;
		if (ets->tc_tsa[i] == IEEE_8021QAZ_TSA_CB_SHAPER)
			return -EOPNOTSUPP;
		if (ets->tc_tsa[i] == IEEE_8021QAZ_TSA_ETS) {
			shared = 1;
			total += ets->tc_tx_bw[i];
		}
	}
	if (shared && total != 100)
		return -EINVAL;
	for (i = 0; i < 8; i++) {
		p->ets.prio_tc[i] = ets->prio_tc[i];
		p->ets.tc_tsa[i] = ets->tc_tsa[i];
		/* Older kernels read 100 for classes that have no share. */
		p->ets.tc_tx_bw[i] = ets->tc_tsa[i] == IEEE_8021QAZ_TSA_ETS ? ets->tc_tx_bw[i] : 100;
	}
	return 0;
}

static int set_app(struct net_device *dev, struct dcb_app *app)
{
	struct dcb_app old = *app;

	if (count_write(dev) || app->selector != IEEE_8021QAZ_APP_SEL_DSCP || app->protocol > 63)
		return -EINVAL;
	/* The driver drops the earlier entry of that DSCP, and takes a repeated one. */
	for (old.priority = 0; old.priority < 8; old.priority++)
		dcb_ieee_delapp(dev, &old);
	return dcb_ieee_setapp(dev, app);
}

static int del_app(struct net_device *dev, struct dcb_app *app)
{
	return count_write(dev) ?: dcb_ieee_delapp(dev, app);
}

static u8 get_dcbx(struct net_device *dev)
{
	return port(dev)->dcbx;
}

static u8 set_dcbx(struct net_device *dev, u8 mode)
{
	if (count_write(dev) || (mode & DCB_CAP_DCBX_LLD_MANAGED))
		return 1;
	if (mode && !(mode & DCB_CAP_DCBX_HOST))
		return 1;
	port(dev)->dcbx = mode ? 0x0d : 0x0c;
	return 0;
}

static const struct dcbnl_rtnl_ops ops = {
	.ieee_getpfc = get_pfc, .ieee_setpfc = set_pfc,
	.ieee_getets = get_ets, .ieee_setets = set_ets,
	.ieee_setapp = set_app, .ieee_delapp = del_app,
	.getdcbx = get_dcbx, .setdcbx = set_dcbx,
};

static int on_netdev(struct notifier_block *block, unsigned long event, void *info)
{
	struct net_device *dev = netdev_notifier_info_to_dev(info);
	struct port *p = port(dev);
	int i;

	if (event != NETDEV_REGISTER || !dev->dev.parent)
		return NOTIFY_DONE;
	memset(p, 0, sizeof(*p));
	p->dcbx = 0x0c;
	p->pfc.pfc_cap = p->ets.ets_cap = 8;
	p->pfc.delay = 7;
	for (i = 0; i < 8; i++) {
		p->ets.tc_tsa[i] = IEEE_8021QAZ_TSA_VENDOR;
		p->ets.prio_tc[i] = i < 2 ? 1 - i : i;
	}
	dev->dcbnl_ops = &ops;
	return NOTIFY_DONE;
}

static struct notifier_block notifier = { .notifier_call = on_netdev };

static int __init start(void)
{
	return register_netdevice_notifier(&notifier);
}
module_init(start);
MODULE_LICENSE("GPL");
