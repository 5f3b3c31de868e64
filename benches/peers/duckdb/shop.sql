-- Every result of the shop, from the tables views, orders, payments, rates and customers. Times are milliseconds.

create temp table berlin as
select h, strftime(local, '%Y-%m') as month, epoch_ms(timezone('Europe/Berlin', date_trunc('day', local))) as day
from (select h, timezone('Europe/Berlin', to_timestamp(h * 3600)) as local from range(492000, 494000) t(h));

create temp table placed as
select o.*, micro_eur, country
from (from orders where kind = 'placed') o
asof join rates r on o.currency = r.currency and o.ts >= r.ts
join customers c on c.id = o.customer;

create temp table net as
select ts, customer, country, ((amount - refunded) * micro_eur // 1000000)::bigint as eur
from placed join (
    select "order", arg_max(cents, version) filter (kind <> 'refunded') as amount,
        coalesce(sum(cents) filter (kind = 'refunded'), 0) as refunded
    from orders group by 1
) using ("order");

create temp table paid as
select distinct o."order"
from placed o join payments p on p."order" = o."order" and p.ok and p.ts between o.ts and o.ts + 900000;

create temp table seen as
select o."order", o.ts
from (select "order", ts, customer, items[1].url as url from placed) o
asof join views v on v.visitor = o.customer and v.url = o.url and o.ts >= v.ts
where v.ts >= o.ts - 1800000;

create table r_events as
select 0, count(*) from views union all select 1, count(*) from orders union all select 2, count(*) from payments;

create table r_minute as select country, ts // 60000 * 60000, sum(eur) from net group by all;
create table r_hour as select country, ts // 3600000 * 3600000, sum(eur) from net group by all;
create table r_day as select country, ts // 86400000 * 86400000, sum(eur) from net group by all;
create table r_customer_day as select customer, ts // 86400000 * 86400000, sum(eur) from net group by all;

create table r_board as
select row_number() over (order by eur desc, customer) as rank, customer, eur
from (select customer, sum(eur) as eur from net group by 1)
qualify rank <= 1000;

create table r_p95 as
select ts // 86400000 * 86400000, quantile_disc(cents * micro_eur // 1000000, 0.95) from placed group by 1;

create table r_unpaid as select "order", ts from placed anti join paid using ("order");

create table r_funnel as
select ts // 86400000 * 86400000, 0, count(*) from views group by 1
union all select ts // 86400000 * 86400000, 1, count(*) from seen group by 1
union all select ts // 86400000 * 86400000, 2, count(*) from seen semi join paid using ("order") group by 1;

create table r_top as
select h, url, sum(qty) as n
from (select ts // 3600000 * 3600000 as h, unnest(items, recursive := true) from placed)
group by 1, 2
qualify row_number() over (partition by h order by n desc, url) <= 10;

create table r_exact as
select day, count(distinct visitor) from views join berlin on h = ts // 3600000 group by 1;

create table r_fraud as
select customer, ts
from (
    select *, lag(ts, 3) over w as began, lag(ok, 1) over w or lag(ok, 2) over w or lag(ok, 3) over w as any_ok
    from payments window w as (partition by customer order by ts)
)
where ok and not any_ok and began >= ts - 300000;

create table r_invoices as
select customer, month, sum(uses), sum(eur)
from (
    select visitor as customer, ts, 1 as uses, 0 as eur from views semi join customers c on c.id = visitor
    union all select customer, ts, 0, eur from net
) join berlin on h = ts // 3600000
group by all;

create table r_urls as select url, count(*) from views group by 1;
