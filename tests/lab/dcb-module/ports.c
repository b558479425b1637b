// SPDX-License-Identifier: GPL-2.0
/*
 * Lets every virtual PCI NIC pass for an adapter, with its driver's name and DCB code. A NIC starts
 * as mlx5. Tests use the files in /sys/module/labdcb/parameters.
 */
#include <linux/module.h>
#include <linux/rtnetlink.h>

static int writes, bounces, refuse_ifindex, retrain_ms;
module_param(writes, int, 0644);
module_param(bounces, int, 0644);
/* The NIC with this index fails every write, as a broken one would. */
module_param(refuse_ifindex, int, 0644);
/* A bounce takes the carrier away for this long. */
module_param(retrain_ms, int, 0644);

#define PORTS 64
static struct lab_port ports[PORTS];

struct lab_port *lab_port(const struct net_device *dev)
{
	return &ports[dev->ifindex % PORTS];
}

int lab_count_write(struct lab_port *port)
{
	writes++;
	return port->dev->ifindex == refuse_ifindex ? -EINVAL : 0;
}

static void end_retraining(struct work_struct *work)
{
	netif_carrier_on(container_of(work, struct lab_port, retrain.work)->dev);
}

void lab_bounce(struct lab_port *port)
{
	bounces++;
	if (!retrain_ms)
		return;
	netif_carrier_off(port->dev);
	mod_delayed_work(system_wq, &port->retrain, msecs_to_jiffies(retrain_ms));
}

void lab_reopen(struct lab_port *port)
{
	bounces++;
	dev_close(port->dev);
	dev_open(port->dev, NULL);
}

static void get_driver(struct net_device *dev, struct ethtool_drvinfo *info)
{
	strscpy(info->driver, lab_port(dev)->driver, sizeof(info->driver));
}

static int count_counters(struct net_device *dev, int set)
{
	return set == ETH_SS_STATS ? lab_port(dev)->counter_count : -EOPNOTSUPP;
}

static void name_counters(struct net_device *dev, u32 set, u8 *names)
{
	memcpy(names, lab_port(dev)->counter_names, lab_port(dev)->counter_count * ETH_GSTRING_LEN);
}

static void read_counters(struct net_device *dev, struct ethtool_stats *request, u64 *values)
{
	memcpy(values, lab_port(dev)->counters, lab_port(dev)->counter_count * sizeof(u64));
}

static int get_fec(struct net_device *dev, struct ethtool_fecparam *fec)
{
	fec->fec = fec->active_fec = ETHTOOL_FEC_RS;
	return 0;
}

/* The counter named "fec" is also the standard count of uncorrectable blocks. */
static void read_fec_counters(struct net_device *dev, struct ethtool_fec_stats *stats)
{
	struct lab_port *port = lab_port(dev);
	int i;

	for (i = 0; i < port->counter_count; i++)
		if (!strcmp(port->counter_names[i], "fec"))
			stats->uncorrectable_blocks.total = port->counters[i];
}

/* ionic has no DCB. A name that is not known here gets mlx5's code. */
static void become(struct lab_port *port, const char *driver)
{
	strscpy(port->driver, driver, sizeof(port->driver));
	port->dev->dcbnl_ops = NULL;
	port->ethtool.get_pauseparam = NULL;
	port->ethtool.set_pauseparam = NULL;
	if (!strcmp(driver, "ice"))
		lab_start_ice(port);
	else if (!strcmp(driver, "bnxt_en"))
		lab_start_bnxt(port);
	else if (strcmp(driver, "ionic"))
		lab_start_mlx5(port);
}

static void add_to_counter(struct lab_port *port, const char *name, u64 amount)
{
	int i = 0;

	while (i < port->counter_count && strcmp(port->counter_names[i], name))
		i++;
	if (i == COUNTERS)
		return;
	strscpy(port->counter_names[i], name, ETH_GSTRING_LEN);
	port->counters[i] += amount;
	port->counter_count = max(port->counter_count, i + 1);
}

/* Takes "NIC driver NAME", "NIC dcbx - MODE" or "NIC count NAME AMOUNT". */
static int command(const char *line, const struct kernel_param *param)
{
	char nic[IFNAMSIZ], verb[8], name[ETH_GSTRING_LEN];
	struct net_device *dev;
	u64 number = 0;

	if (sscanf(line, "%15s %7s %31s %llu", nic, verb, name, &number) < 3)
		return -EINVAL;
	rtnl_lock();
	dev = __dev_get_by_name(&init_net, nic);
	if (dev && !strcmp(verb, "driver"))
		become(lab_port(dev), name);
	if (dev && !strcmp(verb, "dcbx"))
		lab_port(dev)->dcbx = number;
	if (dev && !strcmp(verb, "count"))
		add_to_counter(lab_port(dev), name, number);
	rtnl_unlock();
	return dev ? 0 : -ENODEV;
}
module_param_call(command, command, NULL, NULL, 0200);

/* What each adapter holds, which its driver may not show. */
static int show_registers(char *page, const struct kernel_param *param)
{
	struct lab_port *port;
	int length = 0, dscp;

	for (port = ports; port < ports + PORTS; port++) {
		if (!port->dev)
			continue;
		length += sprintf(page + length, "%s ", port->dev->name);
		if (port->ethtool.get_pauseparam)
			length += lab_show_mlx5(port, page + length);
		length += sprintf(page + length, "dscps=");
		for (dscp = 0; dscp < 64; dscp++)
			page[length++] = '0' + port->dscp_priority[dscp];
		page[length++] = '\n';
	}
	return length;
}
module_param_call(registers, NULL, show_registers, NULL, 0444);

static int on_netdev(struct notifier_block *block, unsigned long event, void *info)
{
	struct net_device *dev = netdev_notifier_info_to_dev(info);
	struct lab_port *port = lab_port(dev);

	if (event == NETDEV_UNREGISTER && port->dev == dev) {
		cancel_delayed_work_sync(&port->retrain);
		port->dev = NULL;
	}
	if (event != NETDEV_REGISTER || !dev->dev.parent)
		return NOTIFY_DONE;
	memset(port, 0, sizeof(*port));
	port->dev = dev;
	INIT_DELAYED_WORK(&port->retrain, end_retraining);
	port->ethtool = *dev->ethtool_ops;
	port->ethtool.get_drvinfo = get_driver;
	port->ethtool.get_sset_count = count_counters;
	port->ethtool.get_strings = name_counters;
	port->ethtool.get_ethtool_stats = read_counters;
	port->ethtool.get_fecparam = get_fec;
	port->ethtool.get_fec_stats = read_fec_counters;
	dev->ethtool_ops = &port->ethtool;
	become(port, "mlx5_core");
	return NOTIFY_DONE;
}

static struct notifier_block notifier = { .notifier_call = on_netdev };

static int __init start(void)
{
	return register_netdevice_notifier(&notifier);
}
module_init(start);
MODULE_LICENSE("GPL");
