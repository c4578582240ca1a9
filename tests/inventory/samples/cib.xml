<cib validate-with="pacemaker-3.9" epoch="1" num_updates="0" admin_epoch="0">
  <configuration>
    <crm_config/>
    <nodes>
      <node id="1" uname="worker-1"/>
      <node id="2" uname="worker-2"/>
    </nodes>
    <resources>
      <template id="pdu" class="stonith" type="fence_apc_snmp">
        <instance_attributes id="pdu-i">
          <nvpair id="pdu-community" name="community" value="hunter2"/>
          <nvpair id="pdu-map" name="pcmk_host_map" value="worker-1:1;worker-2:2,3"/>
        </instance_attributes>
      </template>
      <primitive id="pdu-a" template="pdu">
        <instance_attributes id="pdu-a-i"><nvpair id="pdu-a-ip" name="ip" value="192.0.2.101"/></instance_attributes>
      </primitive>
      <primitive id="pdu-b" template="pdu">
        <instance_attributes id="pdu-b-i"><nvpair id="pdu-b-ip" name="ip" value="192.0.2.102"/></instance_attributes>
      </primitive>
      <primitive id="bmc-1" class="stonith" type="fence_ipmilan">
        <instance_attributes id="bmc-1-i">
          <nvpair id="bmc-1-ip" name="ipaddr" value="192.0.2.1"/>
          <nvpair id="bmc-1-login" name="login" value="admin"/>
          <nvpair id="bmc-1-passwd" name="passwd" value="a&amp;b"/>
          <nvpair id="bmc-1-lanplus" name="lanplus" value="1"/>
          <nvpair id="bmc-1-hosts" name="pcmk_host_list" value="worker-1"/>
          <nvpair id="bmc-1-delay" name="pcmk_delay_max" value="10s"/>
        </instance_attributes>
      </primitive>
      <primitive id="kdump" class="stonith" type="fence_kdump"/>
      <primitive id="address" class="ocf" provider="heartbeat" type="IPaddr2"/>
    </resources>
    <constraints/>
    <fencing-topology>
      <fencing-level id="l1" target="worker-1" index="1" devices="kdump"/>
      <fencing-level id="l2" target="worker-1" index="2" devices="bmc-1"/>
      <fencing-level id="l3" target="worker-1" index="3" devices="pdu-a,pdu-b"/>
      <fencing-level id="l4" target-pattern="worker-[2-9]" index="1" devices="pdu-a"/>
    </fencing-topology>
  </configuration>
  <status/>
</cib>
