<?xml version="1.0" encoding="ISO-8859-1"?>
<job title="Collect the figures" order="yes" stop_on_error="no">
  <script language="shell">
    echo "collecting $SCHEDULER_PARAM_REGION for order $SCHEDULER_ORDER_ID"
  </script>
  <delay_order_after_setback setback_count="1" delay="00:05"/>
  <delay_order_after_setback setback_count="3" is_maximum="yes"/>
</job>
