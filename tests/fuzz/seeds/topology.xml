<system version="1">
  <cpu numaid="0" affinity="ffff" arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="143">
    <pci busid="0000:10:00.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:11:00.0" class="0x030200" vendor="0x10de" device="0x2330"/>
      <pci busid="0000:12:00.0" class="0x020000"><nic><net name="mlx5_0"/></nic></pci>
    </pci>
  </cpu>
</system>
