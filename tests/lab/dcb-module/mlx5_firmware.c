// SPDX-License-Identifier: GPL-2.0
/* The registers under Debian's own mlx5 DCB code, and the few functions of the driver that it calls. */
#include <linux/mlx5/port.h>
#include "en.h"

struct adapter {
	struct mlx5_core_dev core;
	struct mlx5e_priv priv;
	struct mlx5_hca_cap capabilities;
	struct lab_port *port;
	u8 pfc, rx_pause, tx_pause, trust, dcbx, class_of[8], group_of[8], share_of[8];
};

static void flow_control(struct adapter *adapter, void *reg, bool is_write)
{
	if (is_write && MLX5_GET(pfcc_reg, reg, prio_mask_tx))
		adapter->pfc = MLX5_GET(pfcc_reg, reg, pfctx);
	if (is_write && !MLX5_GET(pfcc_reg, reg, pptx_mask_n)) {
		adapter->rx_pause = MLX5_GET(pfcc_reg, reg, pprx);
		adapter->tx_pause = MLX5_GET(pfcc_reg, reg, pptx);
	}
	MLX5_SET(pfcc_reg, reg, pfctx, adapter->pfc);
	MLX5_SET(pfcc_reg, reg, pfcrx, adapter->pfc);
	MLX5_SET(pfcc_reg, reg, pprx, adapter->rx_pause);
	MLX5_SET(pfcc_reg, reg, pptx, adapter->tx_pause);
}

static void dscp_map(struct adapter *adapter, void *reg, bool is_write)
{
	int dscp;

	for (dscp = 0; dscp < 64; dscp++) {
		void *entry = MLX5_ADDR_OF(qpdpm_reg, reg, dscp[dscp]);
		u8 *priority = &adapter->port->dscp_priority[dscp];

		if (is_write && MLX5_GET16(qpdpm_dscp_reg, entry, e))
			*priority = MLX5_GET16(qpdpm_dscp_reg, entry, prio);
		MLX5_SET16(qpdpm_dscp_reg, entry, prio, *priority);
	}
}

static void scheduling(struct adapter *adapter, void *reg, bool is_write)
{
	int class;

	for (class = 0; class < 8; class++) {
		void *entry = MLX5_ADDR_OF(qetc_reg, reg, tc_configuration[class]);

		if (is_write && MLX5_GET(ets_tcn_config_reg, entry, g))
			adapter->group_of[class] = MLX5_GET(ets_tcn_config_reg, entry, group);
		if (is_write && MLX5_GET(ets_tcn_config_reg, entry, b))
			adapter->share_of[class] = MLX5_GET(ets_tcn_config_reg, entry, bw_allocation);
		MLX5_SET(ets_tcn_config_reg, entry, group, adapter->group_of[class]);
		MLX5_SET(ets_tcn_config_reg, entry, bw_allocation, adapter->share_of[class]);
	}
}

int mlx5_cmd_do(struct mlx5_core_dev *core, void *in, int in_size, void *out, int out_size)
{
	struct adapter *adapter = container_of(core, struct adapter, core);
	void *reg = MLX5_ADDR_OF(access_register_out, out, register_data);
	bool is_write = !MLX5_GET(access_register_in, in, op_mod);
	u8 *class;

	if (is_write && lab_count_write(adapter->port))
		return -EINVAL;
	memcpy(reg, MLX5_ADDR_OF(access_register_in, in, register_data),
	       min(in_size, out_size) - MLX5_ST_SZ_BYTES(access_register_in));
	switch (MLX5_GET(access_register_in, in, register_id)) {
	case MLX5_REG_PFCC:
		flow_control(adapter, reg, is_write);
		return 0;
	case MLX5_REG_PAOS:
		if (is_write && MLX5_GET(paos_reg, reg, admin_status) == MLX5_PORT_DOWN)
			lab_bounce(adapter->port);
		MLX5_SET(paos_reg, reg, admin_status, MLX5_PORT_UP);
		return 0;
	case MLX5_REG_QPTS:
		if (is_write)
			adapter->trust = MLX5_GET(qpts_reg, reg, trust_state);
		MLX5_SET(qpts_reg, reg, trust_state, adapter->trust);
		return 0;
	case MLX5_REG_QPDPM:
		dscp_map(adapter, reg, is_write);
		return 0;
	case MLX5_REG_QTCT:
		class = &adapter->class_of[MLX5_GET(qtct_reg, reg, prio)];
		if (is_write)
			*class = MLX5_GET(qtct_reg, reg, tclass);
		MLX5_SET(qtct_reg, reg, tclass, *class);
		return 0;
	case MLX5_REG_QETCR:
		scheduling(adapter, reg, is_write);
		return 0;
	case MLX5_REG_DCBX_PARAM:
		if (is_write)
			adapter->dcbx = MLX5_GET(dcbx_param, reg, version_admin);
		MLX5_SET(dcbx_param, reg, version_oper, adapter->dcbx);
		return 0;
	}
	return -EOPNOTSUPP;
}

int mlx5_cmd_check(struct mlx5_core_dev *core, int error, void *in, void *out)
{
	return error;
}

int mlx5_cmd_exec(struct mlx5_core_dev *core, void *in, int in_size, void *out, int out_size)
{
	return -EOPNOTSUPP;
}

int mlx5_query_mac_address(struct mlx5_core_dev *core, u8 *address)
{
	return -EOPNOTSUPP;
}

void mlx5_query_min_inline(struct mlx5_core_dev *core, u8 *mode)
{
	*mode = MLX5_INLINE_MODE_NONE;
}

int mlx5e_safe_switch_params(struct mlx5e_priv *priv, struct mlx5e_params *params,
			     mlx5e_fp_preactivate before_use, void *context, bool reset)
{
	priv->channels.params = *params;
	return before_use ? before_use(priv, context) : 0;
}

static struct mlx5_core_dev *core_of(struct net_device *dev)
{
	return ((struct mlx5e_priv *)netdev_priv(dev))->mdev;
}

static void get_pause(struct net_device *dev, struct ethtool_pauseparam *pause)
{
	mlx5_query_port_pause(core_of(dev), &pause->rx_pause, &pause->tx_pause);
}

static int set_pause(struct net_device *dev, struct ethtool_pauseparam *pause)
{
	if (pause->autoneg)
		return -EINVAL;
	return mlx5_set_port_pause(core_of(dev), !!pause->rx_pause, !!pause->tx_pause);
}

int lab_show_mlx5(struct lab_port *port, char *page)
{
	struct adapter *adapter = container_of(port->mlx5, struct adapter, priv);

	return sprintf(page, "pfc=%02x pause=%d%d trust=%d dcbx=%d classes=%8phN groups=%8phN shares=%8phN ",
		       adapter->pfc, adapter->rx_pause, adapter->tx_pause, adapter->trust, adapter->dcbx,
		       adapter->class_of, adapter->group_of, adapter->share_of);
}

void lab_start_mlx5(struct lab_port *port)
{
	struct adapter *adapter = vzalloc(sizeof(*adapter));
	void *general = adapter->capabilities.cur;
	int dscp;

	adapter->port = port;
	adapter->rx_pause = adapter->tx_pause = 1;
	adapter->trust = MLX5_QPTS_TRUST_PCP;
	adapter->dcbx = MLX5E_DCBX_PARAM_VER_OPER_AUTO;
	for (dscp = 0; dscp < 64; dscp++)
		port->dscp_priority[dscp] = dscp >> 3;

	adapter->core.device = port->dev->dev.parent;
	adapter->core.caps.hca[MLX5_CAP_GENERAL] = &adapter->capabilities;
	MLX5_SET(cmd_hca_cap, general, vport_group_manager, 1);
	MLX5_SET(cmd_hca_cap, general, qos, 1);
	MLX5_SET(cmd_hca_cap, general, ets, 1);
	MLX5_SET(cmd_hca_cap, general, dcbx, 1);
	MLX5_SET(cmd_hca_cap, general, qcam_reg, 1);
	MLX5_SET(cmd_hca_cap, general, pcam_reg, 1);
	MLX5_SET(qcam_reg, adapter->core.caps.qcam, qos_access_reg_cap_mask.reg_cap.qpts, 1);
	MLX5_SET(qcam_reg, adapter->core.caps.qcam, qos_access_reg_cap_mask.reg_cap.qpdpm, 1);
	MLX5_SET(pcam_reg, adapter->core.caps.pcam, port_access_reg_cap_mask.regs_5000_to_507f.pbmc, 1);
	MLX5_SET(pcam_reg, adapter->core.caps.pcam, port_access_reg_cap_mask.regs_5000_to_507f.pptb, 1);

	adapter->priv.mdev = &adapter->core;
	adapter->priv.netdev = port->dev;
	mutex_init(&adapter->priv.state_lock);
	port->mlx5 = &adapter->priv;
	port->ethtool.get_pauseparam = get_pause;
	port->ethtool.set_pauseparam = set_pause;
	mlx5e_dcbnl_build_netdev(port->dev);
	mlx5e_dcbnl_initialize(&adapter->priv);
	mlx5e_dcbnl_init_app(&adapter->priv);
}
