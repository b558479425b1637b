// SPDX-License-Identifier: GPL-2.0
/* A stand-in with the rules of Broadcom's bnxt/bnxt_dcb.c. */

/* The firmware refuses to map this DSCP to priority 0, and has PFC for one class. */
#define REFUSED_DSCP 63
#define LOSSLESS_CLASSES 1
/* In the registers, this is a DSCP that has no priority. */
#define UNMAPPED 9

static int refusal(struct lab_port *port)
{
	return lab_count_write(port) || !(port->dcbx & DCB_CAP_DCBX_HOST) ? -EINVAL : 0;
}

static int highest_class(const struct ieee_ets *ets)
{
	int priority, highest = 0;

	for (priority = 0; priority < 8; priority++)
		highest = max_t(int, highest, ets->prio_tc[priority]);
	return highest;
}

static int get_pfc(struct net_device *dev, struct ieee_pfc *pfc)
{
	*pfc = lab_port(dev)->pfc;
	pfc->pfc_cap = LOSSLESS_CLASSES;
	return 0;
}

static int set_pfc(struct net_device *dev, struct ieee_pfc *pfc)
{
	struct lab_port *port = lab_port(dev);
	int priority, classes = 0;

	for (priority = 0; priority < 8; priority++)
		if (pfc->pfc_en & BIT(priority))
			classes |= BIT(port->ets.prio_tc[priority]);
	if (refusal(port) || !port->has_ets || hweight8(classes) > LOSSLESS_CLASSES)
		return -EINVAL;
	port->pfc = *pfc;
	return 0;
}

static int get_ets(struct net_device *dev, struct ieee_ets *ets)
{
	*ets = lab_port(dev)->ets;
	ets->ets_cap = 8;
	return 0;
}

static int set_ets(struct net_device *dev, struct ieee_ets *ets)
{
	struct lab_port *port = lab_port(dev);
	int class, total = 0, starved = 0;

	if (refusal(port))
		return -EINVAL;
	for (class = 0; class < highest_class(ets); class++) {
		if (ets->tc_tsa[class] == IEEE_8021QAZ_TSA_STRICT)
			continue;
		if (ets->tc_tsa[class] != IEEE_8021QAZ_TSA_ETS)
			return -ENOTSUPP;
		total += ets->tc_tx_bw[class];
		starved |= !ets->tc_tx_bw[class];
	}
	if (total > 100 || (total == 100 && starved))
		return -EINVAL;
	if (highest_class(ets) != highest_class(&port->ets))
		lab_reopen(port);
	port->ets = *ets;
	port->has_ets = true;
	return 0;
}

/* An add leaves the DSCP's old entry, and one that the firmware refuses stays listed. */
static int set_app(struct net_device *dev, struct dcb_app *app)
{
	int error = refusal(lab_port(dev)) ?: dcb_ieee_setapp(dev, app);

	if (error || app->protocol > 63 || (app->protocol == REFUSED_DSCP && !app->priority))
		return error ?: -ENOTSUPP;
	lab_port(dev)->dscp_priority[app->protocol] = app->priority;
	return 0;
}

/* A delete clears the DSCP, whichever of its entries it names. */
static int del_app(struct net_device *dev, struct dcb_app *app)
{
	int error = refusal(lab_port(dev)) ?: dcb_ieee_delapp(dev, app);

	if (!error && app->protocol < 64)
		lab_port(dev)->dscp_priority[app->protocol] = UNMAPPED;
	return error;
}

static u8 get_dcbx(struct net_device *dev)
{
	return lab_port(dev)->dcbx;
}

static u8 set_dcbx(struct net_device *dev, u8 mode)
{
	return !!refusal(lab_port(dev));
}

static const struct dcbnl_rtnl_ops ops = {
	.ieee_getpfc = get_pfc, .ieee_setpfc = set_pfc,
	.ieee_getets = get_ets, .ieee_setets = set_ets,
	.ieee_setapp = set_app, .ieee_delapp = del_app,
	.getdcbx = get_dcbx, .setdcbx = set_dcbx,
};

void lab_start_bnxt(struct lab_port *port)
{
	memset(&port->ets, 0, sizeof(port->ets));
	memset(&port->pfc, 0, sizeof(port->pfc));
	memset(port->dscp_priority, UNMAPPED, sizeof(port->dscp_priority));
	port->has_ets = false;
	port->dcbx = DCB_CAP_DCBX_HOST | DCB_CAP_DCBX_VER_IEEE;
	port->dev->dcbnl_ops = &ops;
}
