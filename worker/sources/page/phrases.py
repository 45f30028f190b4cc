"""The phrases and markup that identify block pages and error pages, in several languages."""

import re

_APOLOGY_WORDS = (
    "o+ps|whoops|uh.oh|oh no|(?:we(?:'re| are) )?sorry|hoppla|ups|oups|oeps|entschuldigung|désolé|lo sentimos"
)


def _compile_phrases(pattern: str) -> re.Pattern[str]:
    """Compile alternatives that are spread over several lines. Unlike with `re.X`, spaces are significant."""
    return re.compile("(?:" + re.sub(r"\s*\n\s*", "", pattern) + ")", re.I)


def _compile_heading(pattern: str) -> re.Pattern[str]:
    """Compile a pattern for a whole heading, which may start with an apology or “Error”."""
    opening = rf"(?:(?:{_APOLOGY_WORDS}|error|fehler|please|bitte)\W+){{0,2}}"
    return _compile_phrases(rf"\W*{opening}(?:{pattern})\W*")


# Cloudflare, DataDome, HUMAN, Imperva, Akamai, AWS, Kasada, Anubis, DDoS-Guard, Sucuri, SiteGround, F5, Amazon, Google
BOT_MARKUP = _compile_phrases(r"""
    \bid=["']?(?:challenge-form|cf-challenge-running|cf-browser-verification|px-captcha|sec-if-cpt|anubis_challenge)
    |_cf_chl_opt|captcha-delivery\.com/(?:captcha|interstitial|[ci]\.js)|incapsula incident id|bm-verify=
    |window\.gokuprops|/ddos-guard/js-challenge|sucuri_cloudproxy_js|/sgcaptcha/|/errors/validatecaptcha
""")
# Ordinary pages load these scripts too, so they count only on a page without text.
BOT_SCRIPTS = _compile_phrases(r"_incapsula_resource|awswaf\.com|kpsdk|/tspd/|captcha|challenge-platform|turnstile")
BOT_HEADING = _compile_heading(r"""
    just a moment|one moment,? please|attention required|one more step
    |(?:browser|bot|robot|human) (?:check|verification)|(?:re|h)?captcha|are you (?:a )?(?:human|robot)|robot or human
    |client challenge|pardon our interruption|access (?:to this page has been )?denied|you have been blocked
    |request (?:rejected|blocked)
    |ddos-guard|vercel security checkpoint|radware .*|nur einen moment|einen moment,? bitte|un instant|un momento
    |zugriff verweigert|you are now in line|waiting room powered by cloudflare|your access to this site has been .*
""")
# Airports and visa offices use these headings too, so they count only together with BOT_TOPIC.
SECURITY_CHECK_HEADING = _compile_heading(r"""
    security (?:check(?:point)?|verification)|verification(?: required)?|sicherheits(?:über)?prüfung
""")
BOT_TOPIC = _compile_phrases(r"""
    \b(?:ro)?bot|human|browser|captcha|puzzle|automat|unusual|connection|to continue|mensch|fortzufahren|\bip\b
""")
CAPTCHA_SELECTOR = ",".join(
    [".cf-turnstile", *(f"[{name}*=captcha i]:not(.grecaptcha-badge,body,html)" for name in ("class", "id", "action"))]
)
BOT_LINE = _compile_phrases(r"""
    (?:please |we are |we're )?(?:checking (?:your browser|if the site connection)|verifying your browser
    |(?:verify|verifying|confirm|prove) (?:that )?you(?: are|['’]re) (?:a human|human|not a (?:ro)?bot)
    |making sure you['’]re not a bot|press (?:&|and) hold|enable javascript and cookies to continue
    |our systems have detected unusual traffic|performing security verification|the requested url was rejected
    |wait while (?:your request is being|we) verif|complete the (?:security check|captcha) to (?:access|continue)
    |verificando que (?:usted es|eres) un ser humano|vérifi\w+ que vous êtes (?:un )?humain
    |enable js and disable any ad blocker|bestätigen sie, dass sie (?:ein mensch|kein roboter))
""")

SIGN_IN_URL = _compile_phrases(r"""
    ^https?://(?:login|signin|sso|auth|idp|accounts)\.
    |/(?:wp-|service|user_?)?(?:log[-_]?[io]n|sign[-_]?in|sso|oauth2?|authorize|authwall|saml2?|adfs|sessions?/new
    |anmelden|connexion|password)(?:\.\w+)?(?:[/;]|$)
""")
SIGN_IN_HEADING = _compile_heading(r"""
    (?:\w+ ){0,2}(?:\w+-)?(?:log ?in|log ?on|sign[ -]?in|kundenlogin)(?: (?:to|with|or|required|page)\b.*)?|welcome back
    |(?:authentication|password) required|session (?:has )?expired|(?:password )?protected(?::.*| page| area)?
    |anmeld(?:en|ung)(?: .*)?|einloggen|melden sie sich an|connexion|se connecter|iniciar sesión|accedi|inloggen
    |ログイン|登录|登入|로그인|вход|войти|zaloguj się|logowanie|přihlášení|logga in|logg inn|log ind
    |kirjaudu(?: sisään)?|entrar|iniciar sessão|identifiez-vous|connectez-vous|giriş yap
""")
REGISTRATION_HEADING = _compile_heading(r"anmeldung(?! erforderlich).*")  # German for both “sign-in” and “registration”
SIGN_IN_LINE = _compile_phrases(r"""
    (?:please |you (?:must|need to|have to) (?:be )?)?(?:log|sign)(?:ged|ed)?[ -]?in to (?:continue
    |(?:view|see|access) this (?:page|content|site))|please (?:log|sign) ?in to (?:view|see|check)
    |your session has (?:expired|timed out)
    |you (?:must|need to) be (?:logged|signed) in\W*$|this content is password.protected
    |bitte melden sie sich an, um (?:fortzufahren|diese seite)|ihre sitzung ist abgelaufen
""")
SIGN_IN_FORM = _compile_phrases(r"""
    log ?in|sign[ -]?(?:in|up)|passwor[dt]|kennwort|user|e-?mail|account|konto|regist|remember|anmeld|welcome|willkommen
    |help|privacy|terms|impressum|datenschutz|©|copyright
""")

CONSENT_URL = _compile_phrases(
    r"^https?://(?:consent|guce|myprivacy)\.|/(?:cookie-?)?(?:consent|wall|zustimmung)(?:/|$)"
)
CONSENT_HEADING = _compile_heading(r"""
    before you continue.*|bevor sie (?:zu .* weitergehen|fortfahren)|avant (?:de continuer|d'accéder).*
    |we (?:value|care about|respect) your privacy|(?:cookie|privacy) (?:consent|wall|gate)|consent required
""")
CONSENT_BUTTON = _compile_phrases(r"""
    \b(?:accept|agree|allow all|akzeptieren|zustimmen|einverstanden|accepter|aceptar|accetta|akkoord)\b
""")
CONSENT_TOPIC = _compile_phrases(r"cookie|consent|tracking|einwillig|zustimm|werbung|partners?\b|privacy|datenschutz")
CONSENT_CHOICE = _compile_phrases(
    r"reject|decline|ablehnen|refuser|settings|options|preferences|einstellungen|subscribe|abo\b"
)

NOT_FOUND_HEADING = _compile_heading(r"""
    (?:http )?(?:404|410)(?: error)?|(?:404\W+(?:error\W+)?)?(?:
    (?:(?:page|file|product|article|item|content|resource) )?not found(?:\W+(?:error )?404)?|nothing found
    |(?:this|that|the(?: requested)?) page (?:you.* )?(?:(?:could|can) ?(?:not|n?'t) be found|was not found
    |does(?: not|n't) exist|no longer exists|is(?: not|n't| no longer) available)
    |we (?:could|can) ?(?:not|n?'t) find (?:that|this|the) page.*
    |diese seite (?:existiert|gibt es) (?:leider )?nicht(?: mehr)?|cette page n'existe (?:pas|plus)
    |página não encontrada|nie znaleziono strony|页面不存在
    |(?:die )?(?:seite )?(?:wurde )?(?:leider )?nicht gefunden|page (?:introuvable|non trouvée)|página no encontrada
    |pagina (?:non trovata|niet gevonden)|страница не найдена|ページが見つかりません)
""")
ERROR_HEADING = _compile_heading(r"""
    (?:http )?(?:error )?(?:40[0138]|429|5[0-3]\d)(?: error)?|(?:(?:http )?(?:error )?[45]\d\d\W+)?(?:
    bad (?:gateway|request)|gateway time-?out|forbidden|unauthori[sz]ed|too many requests|rate limit exceeded
    |(?:internal )?server error.*|(?:internal|application|database|runtime|fatal|proxy|system|unexpected) error(?::.*)?
    |(?:the )?service (?:is )?(?:temporarily |currently )?unavailable|error|fehler|whitelabel error page
    |(?:an? )?(?:unexpected |internal )?error (?:has )?occurred.*|(?:but |looks like )?something went wrong.*
    |error establishing a database connection|there has been a critical error.*|no healthy upstream
    |upstream connect error.*|web server is down|(?:es ist )?ein fehler (?:ist )?aufgetreten|une erreur est survenue
    |(?:database|db|sql|mysql) (?:connection )?(?:error|fail(?:ed|ure)|(?:is )?(?:unavailable|down))(?::.*)?
    |datenbankfehler|fehler beim aufbau einer datenbankverbindung|erreur lors de la connexion à la base de données
    |backend fetch failed|(?:this )?domain (?:name )?(?:has expired|is for sale|is parked)
    |welcome to nginx|apache2 \w+ default page.*|(?:this )?account (?:has been )?suspended)
""")
SITE_DOWN_HEADING = _compile_heading(r"""
    we(?:'ll| will) be (?:right )?back.*|be right back|back (?:soon|shortly)|maintenance mode|wartungsmodus
    |(?:(?:(?:this|our|the) )?(?:(?:web)?site|shop|store|page|service) (?:is )?|we(?: are|'re) )?
    (?:(?:currently|temporarily|briefly) )?(?:(?:down|offline|closed|unavailable) (?:for|due to)|under(?:going)?)
    (?: scheduled| planned)? maintenance.*
    |(?:(?:this|our|the) )?(?:(?:web)?site|shop|store|page) (?:is )?(?:temporarily |currently )?(?:unavailable|offline)
    |temporarily unavailable|wir sind (?:gleich|bald|in kürze) (?:wieder|zurück).*|site en maintenance|メンテナンス中.*
""")
APOLOGY_HEADING = _compile_heading(f"{_APOLOGY_WORDS}|slow down")
# Searched for in the first sentence of a short page.
ERROR_SENTENCE = _compile_phrases(r"""
    something(?:'s| has)? (?:went|gone) wrong|error (?:has )?occurred|(?:encountered|been|was) an? (?:\w+ )?error
    |technical (?:difficult|problem|issue)|too many (?:requests|connections)|sqlstate\[|\.php on line \d
    |(?:could not|unable to|failed to) connect to (?:the )?(?:database|server|mysql)|updating (?:our|the) (?:store|site)
    |(?:can ?not|can't|couldn't|error) connect(?:ing)? to (?:the |local )?(?:database|db|mysql|postgres)
    |(?:database|db) connection (?:error|failed)|^connection failed: |\b(?:pdo|sql)exception\b|\boperationalerror\b
    |etwas (?:ist )?schief ?ge|fehler (?:ist )?aufgetreten|technische\w* (?:problem|störung|fehler)
    |erreur (?:\w+ )?(?:est survenue|s'est produite)|(?:producido|ocurrido|ocurrió) un error|algo (?:salió|ha ido) mal
    |verificato un errore|qualcosa è andato storto|ocorreu um erro|algo deu errado|iets mis ?gegaan|fout opgetreden
    |något gick fel|wystąpił błąd|coś poszło nie tak|произошла ошибка|что-то пошло не так|bir hata oluştu
    |(?:sitio|sito|site|web|tienda|loja) (?:\w+ )?(?:en|in|em) (?:mantenimiento|manutenzione|manutenção|maintenance)
    |エラーが発生|アクセスが集中|系统繁忙|系统维护中|服务器错误|오류가 발생
""")
# Searched for in a short line that has replaced some content.
PART_FAILED = _compile_phrases(r"""
    temporary (?:issue|problem|error|glitch)|(?:could ?n[o']t|can ?n[o']t|can't|unable to|failed to) (?:be )?
    (?:load|retriev|fetch|check|display|determin)|error (?:while )?(?:loading|retrieving|fetching|checking)
    |^\W*(?:service|data|information) (?:is )?(?:temporarily|currently) unavailable|request (?:failed|timed out)
    |^\W*checking (?:availability|stock)|nicht (?:geladen|abgerufen|ermittelt|geprüft) werden|fehler beim lad
    |impossible de (?:charger|récupérer|vérifier)|no se (?:pudo|ha podido) (?:cargar|obtener|comprobar)
    |impossibile (?:caricare|recuperare|verificare)|niet (?:worden )?geladen|не удалось (?:загрузить|получить)
""")
STATUS_PAGE_TOPIC = _compile_phrases(r"status|maintenance|wartung|outage|incident|st(?:ö|oe)rung")
MAINTENANCE_HEADING = _compile_heading(
    r"(?:(?:scheduled|planned|site|system) )?maintenance(?: in progress)?|wartung(?:sarbeiten)?"
)
TRY_AGAIN_LATER = _compile_phrases(r"""
    be back|back (?:soon|shortly|online)|try again|check back|come back|(?:currently|temporarily) (?:un|down|off|perf)
    |später|in kürze|wieder (?:da|für sie|erreichbar)|(?:derzeit|vorübergehend|zurzeit) nicht
""")

LOADING_PLACEHOLDER = _compile_phrases(r"""
    \W*(?:(?:loading|initiali[sz]ing)(?: (?:the )?(?:app|application|page|content|data|results|prices?))?
    (?:\W+please wait)?|please wait|redirecting|(?:wird|seite wird) geladen|lädt|bitte warten
    |chargement|cargando|\{\{.*\}\})\W*
""")
JAVASCRIPT_REQUIRED = _compile_phrases(r"""
    (?:enable|turn on|activate|requires?|needs?|without) javascript|aktivieren sie javascript|javascript aktivier
    |javascript (?:is )?(?:required|disabled|must be|not (?:available|enabled)|(?:ist )?(?:deaktiviert|erforderlich))
""")
