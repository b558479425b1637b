// SPDX-License-Identifier: GPL-2.0
/* A stand-in with the rules of Intel's ice/ice_dcb_nl.c: every change closes and opens the NIC. */

static int refusal(struct lab_port *port)
{
	return lab_count_write(port) || (port->dcbx & DCB_CAP_DCBX_LLD_MANAGED) ? -EINVAL : 0;
}

static void reset(struct lab_port *port)
{
	memset(&port->ets, 0, sizeof(port->ets));
	port->ets.tc_tsa[0] = IEEE_8021QAZ_TSA_ETS;
	port->ets.tc_tx_bw[0] = 100;
	port->pfc = (struct ieee_pfc){ .pfc_cap = 8, .delay = 0x270 };
}

static int get_pfc(struct net_device *dev, struct ieee_pfc *pfc)
{
	*pfc = lab_port(dev)->pfc;
	return 0;
}

static int set_pfc(struct net_device *dev, struct ieee_pfc *pfc)
{
	struct lab_port *port = lab_port(dev);

	if (refusal(port))
		return -EINVAL;
	if (port->pfc.pfc_en != pfc->pfc_en)
		lab_reopen(port);
	port->pfc.pfc_en = pfc->pfc_en;
	return 0;
}

static int get_ets(struct net_device *dev, struct ieee_ets *ets)
{
	*ets = lab_port(dev)->ets;
	return 0;
}

static int set_ets(struct net_device *dev, struct ieee_ets *ets)
{
	struct lab_port *port = lab_port(dev);
	struct ieee_ets before = port->ets;

	if (refusal(port))
		return -EINVAL;
	memcpy(port->ets.tc_tsa, ets->tc_tsa, 8);
	memcpy(port->ets.tc_tx_bw, ets->tc_tx_bw, 8);
	if (!port->mapped_dscps)
		memcpy(port->ets.prio_tc, ets->prio_tc, 8);
	if (memcmp(&before, &port->ets, sizeof(before)))
		lab_reopen(port);
	return 0;
}

static int set_app(struct net_device *dev, struct dcb_app *app)
{
	struct lab_port *port = lab_port(dev);
	int i;

	if (refusal(port) || app->protocol > 63 || (port->mapped_dscps & BIT_ULL(app->protocol)))
		return -EINVAL;
	for (i = 0; i < 64 && !port->mapped_dscps; i++) {
		port->dscp_priority[i] = i >> 3;
		port->ets.tc_tsa[i % 8] = IEEE_8021QAZ_TSA_ETS;
		port->ets.tc_tx_bw[i % 8] = i % 8 ? 0 : 100;
		port->ets.prio_tc[i % 8] = i % 8;
	}
	port->mapped_dscps |= BIT_ULL(app->protocol);
	port->dscp_priority[app->protocol] = app->priority;
	lab_reopen(port);
	return dcb_ieee_setapp(dev, app);
}

static int del_app(struct net_device *dev, struct dcb_app *app)
{
	struct lab_port *port = lab_port(dev);
	int error = refusal(port) ?: dcb_ieee_delapp(dev, app);

	if (error)
		return error;
	port->mapped_dscps &= ~BIT_ULL(app->protocol);
	port->dscp_priority[app->protocol] = app->protocol % 8;
	if (!port->mapped_dscps)
		reset(port);
	lab_reopen(port);
	return 0;
}

static u8 get_dcbx(struct net_device *dev)
{
	return lab_port(dev)->dcbx;
}

static u8 set_dcbx(struct net_device *dev, u8 mode)
{
	lab_count_write(lab_port(dev));
	return 1;
}

static const struct dcbnl_rtnl_ops ops = {
	.ieee_getpfc = get_pfc, .ieee_setpfc = set_pfc,
	.ieee_getets = get_ets, .ieee_setets = set_ets,
	.ieee_setapp = set_app, .ieee_delapp = del_app,
	.getdcbx = get_dcbx, .setdcbx = set_dcbx,
};

void lab_start_ice(struct lab_port *port)
{
	reset(port);
	port->dcbx = DCB_CAP_DCBX_HOST | DCB_CAP_DCBX_VER_IEEE;
	port->dev->dcbnl_ops = &ops;
}
