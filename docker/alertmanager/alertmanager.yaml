# To page in Slack, write the address of an incoming webhook to the file slack_url, beside this one.
templates: [slack.tmpl]

route:
  receiver: slack
  # The incidents of one problem share a group, and so one message.
  group_by: [pipeline, group]
  group_wait: 10s
  group_interval: 1m

receivers:
  - name: slack
    slack_configs:
      - api_url_file: /etc/alertmanager/slack_url
        send_resolved: true
        title: '{{ template "streamgen.title" . }}'
        title_link: '{{ (index .Alerts 0).Annotations.problem_link }}'
        text: '{{ template "streamgen.text" . }}'
        fallback: '{{ template "streamgen.title" . }}'
        # Leaves out `text`, where a key's * or _ would be taken for formatting.
        mrkdwn_in: [pretext]
