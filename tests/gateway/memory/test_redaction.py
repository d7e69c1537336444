"""What is taken for a secret, and what is not."""

import base64
import json
import random
import string
import textwrap

import pytest

from agentmem_kv.redaction import is_key_file, redacted, remembered


@pytest.mark.parametrize(
    "text",
    [
        "a <private>S3cret</private> b",
        "a <PRIVATE>x <private>y</private> S3cret</private> b",
        "a <private>never closed S3cret",
        '"\\u003cprivate\\u003eS3cret\\u003c/private\\u003e <private>S3cret<\\/private>"',
        "The password for the staging database is S3cret. API key for billing: S3cret",
        "my password is: S3cret, so set the password to S3cret",
        "CREATE USER bob WITH PASSWORD 'S3cret'; machine x password S3cret",
        "password: |\n  S3cret",
        "PASSWORD=qwerty(2024)S3cret PASSWORD=$S3cret",
        "export DB_PASSWORD=S3cret",
        '{"client_secret": "S3cret with \\" spaces", "n": 1}',
        '"{\\"apiKey\\":\\"S3cret\\"}"',
        "password: 'a S3cret'",
        "my password is S3cret!",
        "mysql --password S3cret",
        'os.environ["DB_PASSWORD"] = "S3cretS3"; password: str = "S3cretS3"; password := "S3cretS3"',
        "define('DB_PASSWORD', 'S3cretS3'); setPassword('S3cretS3'); openai_key = 'S3cretS3'",
        '<property name="password" value="S3cretS3"/> {"pass":"S3cretS3"} root:S3cret@tcp(db:3306)/shop',
        "docker login -u bob \\\n -p S3cret; echo S3cret | docker login --password-stdin",
        "ENV DB_PASSWORD S3cretS3\nrequirepass S3cretS3\nDBPASS=S3cretS3\nAuthorization: ApiKey S3cretS3",
        "DB_PASSWORD_PROD=S3cret GITHUB_TOKEN_CI=S3cret API_KEY_2=S3cret ADMIN_PW=S3cret",
        '{"passwordProd": "S3cretS3cret", "client-secret-eu": "S3cretS3cret"}',
        '{"SecretString": "{\\"u\\":\\"S3cret\\"}"}',
        "mysql -u root -pS3cret shop; mysqldump -h db -p'S3cret' shop",
        "sshpass -p S3cret ssh x; docker login -u me -p S3cret; redis-cli -a S3cret; zip -P S3cret a.zip",
        "a <private >S3cret</private > b <private reason='x'>S3cret</ private>",
        "CREATE USER a IDENTIFIED BY 'S3cret'; machine x login me password S3cret",
        "https://hooks.slack.com/services/T000/B000/S3cretS3cretS3cret https://a/b?sig=S3cretS3cretS3cret",
        '{"auths": {"r": {"auth": "S3cretS3cretS3cret"}}}',
        "STRIPE_WEBHOOK=S3cretS3cretS3cretS3cret",
        f'{{"SessionToken": "{"x" * 600}S3cret"}}',
        "DB_PASS=S3cret STRIPE_KEY=S3cret SECRET_KEY_BASE=S3cret Pwd=S3cret;",
        "**Password:** S3cret, or the password is `S3cret`",
        'password    = "S3cret" <password>S3cret</password>',
        "PASSWORD=ab&S3cret PASSWORD=abcd;S3cret",
        "curl -s -u bob:S3cret example.com",
        "- name: DB_PASSWORD\n  value: S3cret",
        f"keys:\\nghp_S3cret{'x' * 30}",
        "postgres://app:S3cret@db/x",
        "Authorization: Basic S3cretS3cret==",
        "curl -H 'x: Bearer S3cret-S3cret'",
        "Cookie: a=1; session=S3cret",
        "https://example.com/?access_token=S3cret&x=1",
        "-----BEGIN RSA " + "PRIVATE KEY-----\nS3cret\n-----END RSA PRIVATE KEY-----",
        *(
            f"use {prefix}S3cret{'x' * 30}"
            for prefix in (
                "sk-",
                "whsec_",
                "shpat_",
                "dckr_pat_",
                "hvs.",
                "ghp_",
                "hf_",
                "xoxb-",
                "AIza",
                "eyJabcdefgh.eyJ",
            )
        ),
    ],
)
def test_secrets_are_redacted(text):
    once = redacted(text.replace("x" * 30, "x" * 30 + ".sig"))
    assert "S3cret" not in once
    assert redacted(once) == once


@pytest.mark.parametrize(
    "text",
    [
        "The password is stored in the vault. max_tokens: 4096",
        "The bearer of bad news took a task-oriented-approach-to-everything.",
        "See https://example.com:8080/a@b and commit 3eb6f2c585f5e1699204e3c3bdf7adc5c28cb376",
        "GIT_COMMIT=3eb6f2c585f5e1699204e3c3bdf7adc5c28cb376 TOKEN_FILE=/etc/t MAX_TOKEN_COUNT=40000",
        "mysql -u root -p shop; mkdir -p build/out; docker run -p 8080:80 app; ssh -p 2222 host",
        "token_type: bearer, password_reset_view = render, secret_name: billing-db-2024",
        "GOOD=3eb6f2c585f5e1699204e3c3bdf7adc5c28cb376; find mysql -path x",
        "docker run mongo -p 127.0.0.1:1:1",
        'Wrap it in <Private role="admin"> or <private path="/a" />, and go on',
        "if token == expected: return",
        "Move the api key to us-east-1 first. Reset your password 2024-05-01 at noon",
        'PASSWORD=${DB_PASSWORD} token: {{ vault.token }} api_key="<your-key>" secret=$SECRET password: ****',
        "password = get_password(user, host); token = os.environ['T']; secret = config.get('s')",
        "The password for the wifi is on the fridge. Change the password to something long.",
        "def login(user: str, password: str) -> bool: token = lexer.next_token()",
        '{"eos_token": "</s>", "pad_token": null}',
        "hf_hub_download_with_retry_and_patience, sk-learn-compatible-estimators, PWD=/home",
    ],
)
def test_ordinary_text_is_not(text):
    assert redacted(text) == text


def test_the_next_setting_stays():
    text = "Server=db;Password={0};Database=prod https://example.com/?token={0}&page=2"
    assert redacted(text.format("hunter2")) == text.format("[redacted]")


@pytest.mark.parametrize("form", ["DB_PASSWORD={}", '{{"password": "{}"}}', "password: {}\nuser: ada"])
def test_generated_passwords_are_redacted_whole(form):
    rng, letters = random.Random(7), string.ascii_letters + string.digits + "!@#$%^&*()-_=+[]{};,.<>?"
    passwords = ["".join(rng.choices(letters, k=20)) for _ in range(500)]
    kept = [
        each
        for each in passwords
        if any(part in redacted(form.format(each)) for part in (each[:8], each[-8:]))
    ]
    assert kept == []


@pytest.mark.parametrize(
    "command",
    [
        "printenv DB_PASSWORD",
        'echo "${GITHUB_TOKEN}"',
        "gh auth token",
        "cat /run/secrets/db",
        "cat ~/.config/app/token",
        "kubectl get secret db -o jsonpath={.data.pw} | base64 -d",
        "cat .pgpass",
        "printenv DB_USER DB_PASSWORD",
    ],
)
def test_what_a_command_prints_of_a_secret_is_not_remembered(command):
    assert remembered("Output:\ncorrecthorse\n", json.dumps({"command": command})) == "Output:\n[redacted]"


@pytest.mark.parametrize(
    "command",
    [
        "git rev-parse HEAD",
        "git log -1 --format=%H -- config/master.key",
        "printenv HOME",
        "cat src/token.py",
        "echo $USER",
    ],
)
def test_what_other_commands_print_is(command):
    assert (
        remembered(commit := "3eb6f2c585f5e1699204e3c3bdf7adc5c28cb376", json.dumps({"cmd": command}))
        == commit
    )


def test_a_picture_is_not_remembered():
    data = base64.b64encode(random.Random(1).randbytes(3000)).decode()
    for form in (f"data:image/png;base64,{data}", data, textwrap.fill(data[:3952], 76)):
        assert remembered(f'See "{form}"', "{}") == 'See "[binary data]"'


def test_a_key_file_is_known_by_its_name_or_its_key():
    key = "-----BEGIN OPENSSH " + "PRIVATE KEY-----\n"
    assert [
        is_key_file("notes.txt", text) for text in (key + "b3BlbnNzaC1rZXk" * 4, f"HEADER = {key!r}")
    ] == [True, False]
    assert not any(
        map(is_key_file, ["id_rsa.pub", ".env.example", "app/credentials.py", "keys.md", "monkey"])
    )
