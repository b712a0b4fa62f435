# The keys are in /usr/share/doc/lograil/config.md. Variables can be set in /etc/default/lograil.
pipelines:
  system:
    # rsyslog writes most messages only to syslog. It copies some to files of their own, such as kern.log.
    inputs:
      - /var/log/syslog
      - /var/log/*.log
    outputs:
      - name: collector
        to: otlp=${OTLP_URL:-http://127.0.0.1:4318}
